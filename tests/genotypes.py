"""PLINK file sets, written without the library."""

from pathlib import Path

import numpy as np


def genotypes(people, variants, missing=0.0, populations=3, seed=0):
    """Allele counts from a few populations, with NaN for missing calls."""
    rng = np.random.default_rng(seed)
    frequencies = rng.uniform(0.2, 0.8, variants) + rng.normal(0, 0.12, (populations, variants))
    calls = rng.binomial(2, frequencies.clip(0.02, 0.98)[np.arange(people) % populations])
    return np.where(rng.random(calls.shape) < missing, np.nan, calls)


def packed(lines):
    """Four calls to a byte, from the low bits up: 2 copies, missing, 1 copy and none are 0 to 3."""
    codes = np.select([lines == 2, lines == 1, lines == 0], [0, 2, 3], 1).astype(np.uint8)
    codes = np.pad(codes, ((0, 0), (0, -codes.shape[1] % 4))).reshape(len(codes), -1, 4)
    return (codes << np.uint8([0, 2, 4, 6])).sum(axis=2, dtype=np.uint8)


def write_bed(path, calls, ids=None, people=None, chromosomes=None, alleles=None, by_people=False):
    """`ids` and `people` are numbers, and `alleles` are pairs."""
    path, (rows, columns) = Path(path), calls.shape
    header = b"l\x1b\x00" if by_people else b"l\x1b\x01"
    path.write_bytes(header + packed(calls if by_people else calls.T).tobytes())
    people = range(rows) if people is None else people
    path.with_suffix(".fam").write_text("".join(f"F{i // 2} I{i % 2} 0 0 0 -9\n" for i in people))
    variants = zip(
        ["1"] * columns if chromosomes is None else chromosomes,
        range(columns) if ids is None else ids,
        ["AG"] * columns if alleles is None else alleles,
        strict=True,
    )
    lines = (f"{chrom}\trs{j}\t0\t{j + 1}\t{a}\t{b}\n" for chrom, j, (a, b) in variants)
    path.with_suffix(".bim").write_text("".join(lines))
    return path
