"""The compiled core: tile loops, micro-kernels, and a private OpenBLAS.

Its modules are one namespace to the rest of the library.
"""

# ruff: noqa: F403

from .loading import private_blas

with private_blas():
    from .base import *
    from .basis import *
    from .batch import *
    from .calls import *
    from .cholesky import *
    from .direct import *
    from .gapped import *
    from .gaps import *
    from .linalg import *
    from .permuted import *
    from .records import *
    from .reduction import *
    from .secular import *
    from .small import *
    from .sparse import *
    from .steps import *
    from .thin import *
    from .tiles import *
    from .top_pairs import *
    from .transform import *
    from .verdict import *
