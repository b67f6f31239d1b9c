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


def write_bed(
    path,
    calls,
    ids=None,
    people=None,
    chromosomes=None,
    alleles=None,
    by_people=False,
    positions=None,
):
    """`ids` and `people` are numbers, and `alleles` are pairs. An ID of None is written as "."."""
    path, (rows, columns) = Path(path), calls.shape
    header = b"l\x1b\x00" if by_people else b"l\x1b\x01"
    path.write_bytes(header + packed(calls if by_people else calls.T).tobytes())
    people = range(rows) if people is None else people
    path.with_suffix(".fam").write_text("".join(f"F{i // 2} I{i % 2} 0 0 0 -9\n" for i in people))
    ids = range(columns) if ids is None else ids
    variants = zip(
        ["1"] * columns if chromosomes is None else chromosomes,
        ["." if j is None else f"rs{j}" for j in ids],
        [j + 1 for j in ids] if positions is None else positions,
        ["AG"] * columns if alleles is None else alleles,
        strict=True,
    )
    lines = (f"{chrom}\t{name}\t0\t{at}\t{a}\t{b}\n" for chrom, name, at, (a, b) in variants)
    path.with_suffix(".bim").write_text("".join(lines))
    return path


def least_squares(model, X):
    """Each row's scores, fitted to the values that it has."""
    rows = (X - model.mean_) / model.scale_
    axes = model.components_.astype(float).T
    return np.array([np.linalg.lstsq(axes[z == z], z[z == z])[0] for z in rows])
