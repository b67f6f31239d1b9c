"""Settings for the solvers that multiply by blocks of vectors."""

from dataclasses import dataclass

from rgdfast import _checks
from rgdfast._problems.pca.routes import BlockKrylov, CorrectedGram
from rgdfast.solvers._base import Solver


@dataclass(frozen=True)
class Krylov(Solver):
    """Block Lanczos with thick restarts: for large, wide or sparse data.

    It works in float32 where a check in float64 shows that this was enough.

    Parameters
    ----------
    block_size : int, optional
        Columns in each product: by default one cache line, 16 in float32 and 8 in float64, and
        fewer for sparse data. It grows if a cluster of eigenvalues fills it.
    """

    block_size: int | None = None

    def __post_init__(self) -> None:
        if self.block_size is not None:
            _checks.integer("block_size", self.block_size)

    @property
    def route(self) -> BlockKrylov:
        return BlockKrylov(self.block_size)


@dataclass(frozen=True)
class Davidson(Solver):
    """For tall, dense data: the covariance in 8 bits, then one or two exact passes.

    As in iRSRG, exact products cancel the noise of cheap ones. Where the noise is too large for
    that, the exact route takes over.

    Parameters
    ----------
    bits : 8 or 16
        What the values are rounded to. At 16 they are rounded at random, so the size of the noise is
        known beforehand, and with many rows it is often small enough to need no exact pass.
    """

    bits: int = 8

    def __post_init__(self) -> None:
        if self.bits not in (8, 16):
            raise ValueError(f"bits must be 8 or 16, not {self.bits!r}.")

    @property
    def route(self) -> CorrectedGram:
        return CorrectedGram(self.bits)
