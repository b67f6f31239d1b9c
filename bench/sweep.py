"""Seeded random cases that nobody tuned to: python -m bench.sweep [--first N] [--cases N]"""

import argparse
import importlib.util
import statistics
import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp
import sklearn.decomposition

import rgdfast as rf

from . import peers, race
from .race import Race, format_seconds
from .tracked import synthetic
from .workloads import (
    batches,
    genotypes,
    pairs,
    permutations,
    samples,
    spectra,
    storage,
    streams,
    tables,
    windows,
)

MOST_VALUES = 6e7
DTYPES = ["f4", "f4", "f4", "f8", "f8", "f2", "u1", "i1", "i4"]


def between(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))


def dense(rng, n, d, dtypes=DTYPES):
    power, dtype = rng.choice([0, 0.25, 0.5, 0.5, 1, 2]), np.dtype(rng.choice(dtypes))
    X = synthetic.decaying(n, d, power, seed=rng.integers(1 << 30))
    if dtype.kind != "f":
        X = (X * (20 / X[:999].std()) + 128 * (dtype.kind == "u")).clip(
            *((0, 255) if dtype.kind == "u" else (-127, 127))
        )
    elif rng.random() < 0.2:
        X += 30 * X[:999].std()
    X, layout = X.astype(dtype), rng.choice(["C", "C", "C", "F", "strided"])
    X = (
        np.asfortranarray(X)
        if layout == "F"
        else np.pad(X, [(0, 0), (0, 3)])[:, :d]
        if layout == "strided"
        else X
    )
    return X, f"{n} x {d} {dtype} {layout}, decay {power}"


def sparse(rng):
    n, d = between(rng, 1000, 10**6), between(rng, 100, 200_000)
    density = min(np.exp(rng.uniform(np.log(1e-4), np.log(0.3))), 1e7 / n / d)
    count = int(max(density * n * d, 3 * max(n, d)))
    rows = rng.integers(n, size=count)
    # Each of 30 kinds of row prefers its own, mostly early, columns.
    columns = (
        d * rng.random(count) ** 3 + rows % 30 * (rng.random(count) < 0.5) * (d // 31)
    ).astype(int) % d
    kind = [sp.csr_array, sp.csr_array, sp.csc_array][rng.integers(3)]
    dtype = rng.choice(["f4", "f8"])
    X = kind(
        (rng.gamma(2, 1, count).astype(dtype), (rows.astype("i4"), columns.astype("i4"))), (n, d)
    )
    return X, f"{n} x {d} {X.format} {X.dtype}, {X.nnz / n / d:.2%}"


def table(rng):
    while True:
        n, d = between(rng, 100, 10**7), between(rng, 3, 200_000)
        if n * d <= MOST_VALUES:
            return dense(rng, n, d)


def prepared(X, scale):
    if sp.issparse(X):
        return X
    X = X.astype(
        np.float64 if X.dtype.itemsize > 2 and X.dtype != np.float32 else np.float32, copy=False
    )
    return X / X.std(axis=0) if scale else X


def flat(rng):
    """Most of the components that are asked for are in the noise."""
    d = between(rng, 500, 6000)
    n, spikes = between(rng, d // 4, int(MOST_VALUES) // d), between(rng, 1, 10)
    return synthetic.spiked(n, d, spikes, rng.integers(1 << 30)), f"{n} x {d}, flat after {spikes}"


def fit(rng, make=table):
    X, label = make(rng)
    is_sparse = sp.issparse(X)
    size, scale = min(X.shape), not is_sparse and rng.random() < 0.25
    everything = size <= 1500 and not is_sparse and rng.random() < 0.15
    k = (
        size - (size == X.shape[0])
        if everything
        else between(rng, 1, min(64 if is_sparse else 256, size // 2))
    )
    tol = 1e-4 if prepared(X[:2], False).dtype == np.float32 else 1e-8
    rivals = {}
    if not is_sparse:
        rivals["NumPy Gram"] = lambda: peers.numpy_gram(prepared(X, scale), k)
        rivals["NumPy Gram in float64"] = lambda: peers.numpy_gram(
            prepared(X.astype(float), scale), k
        )
    if X.shape[1] <= (3000 if is_sparse else min(X.shape)):
        rivals["scikit-learn"] = lambda: peers.scikit_learn(
            prepared(X, scale), k, "covariance_eigh"
        )
    if is_sparse or (size > 300 and k <= 32):
        rivals["eigsh"] = lambda: peers.arpack(prepared(X, scale), k, tol)
    exact = X if not scale else X / X.std(axis=0, dtype=float)
    contest = Race(
        lambda: rf.PCA(k, scale=scale).fit(X).components_,
        rivals,
        partial(peers.residual, exact, allowance=True),
        10 * tol,
    )
    budget = {"exact": None, "krylov": 120, "davidson": None}
    routes = {
        name: lambda name=name: rf.PCA(k, scale=scale, solver=name, max_passes=budget[name]).fit(X)
        for name in budget
    }
    if size > 5000 or (is_sparse and X.shape[0] * X.shape[1] > 3e8):
        routes = {}
    return f"fit {label}, k={k}" + ", scaled" * scale, contest, routes


def everyday(rng):
    """Every component, or a share of the variance."""
    while True:
        n, d = between(rng, 100, 10**6), between(rng, 3, 2500)
        if n * d <= MOST_VALUES:
            break
    X, label = dense(rng, n, d, ["f4", "f4", "f8"])
    wanted = None if rng.random() < 0.5 else float(rng.choice([0.5, 0.8, 0.9, 0.95, 0.99]))
    k = rf.PCA(wanted).fit(X).rank_
    rivals = {
        "NumPy Gram": lambda: peers.numpy_gram(X, k),
        "NumPy Gram in float64": lambda: peers.numpy_gram(X.astype(float, copy=False), k),
        "scikit-learn": lambda: peers.scikit_learn(X, wanted, "auto")[:k],
    }
    accuracy, error = 1e-3 if X.dtype == "f4" else 1e-7, partial(peers.residual, X, allowance=True)
    contest = Race(lambda: rf.PCA(wanted).fit(X).components_[:k], rivals, error, accuracy)
    return f"{'share' if wanted else 'all'} {label}, k={k}", contest, {}


def svd(rng):
    n, d = between(rng, 200, 20_000), between(rng, 200, 3000)
    k = between(rng, 1, min(100, min(n, d) // 5))
    return f"svd {n} x {d}, k={k}", windows.svd(n, d, k), {}


def transform(rng, fitting):
    X, label = table(rng) if fitting or rng.random() < 0.7 else sparse(rng)
    k = between(rng, 1, min(128, min(X.shape) // 2))
    solver = (
        "arpack"
        if sp.issparse(X)
        else "covariance_eigh"
        if X.shape[1] <= min(X.shape[0], 3000)
        else "auto"
    )
    theirs = sklearn.decomposition.PCA(k, svd_solver=solver)
    ours = rf.PCA(k).fit(X)
    right = np.abs(X[:500].astype(float) @ ours.components_.T - ours.mean_ @ ours.components_.T)

    def error(scores):
        return np.abs(np.abs(scores[:500]) - right).max() / right.max()

    if fitting:

        def numpy():
            Y = prepared(X, False)
            axes = peers.numpy_gram(Y, k)
            return Y @ axes.T - peers.column_means(Y) @ axes.T

        rivals = {"NumPy": numpy, "scikit-learn": lambda: theirs.fit_transform(prepared(X, False))}
        return (
            f"fit_transform {label}, k={k}",
            Race(lambda: rf.PCA(k).fit_transform(X), rivals, error, 1e-2),
            {},
        )
    vars(theirs).update(
        components_=ours.components_,
        mean_=ours.mean_.astype(ours.components_.dtype),
        n_features_in_=X.shape[1],
    )
    rivals = {"scikit-learn": lambda: theirs.transform(prepared(X, False))}
    return f"transform {label}, k={k}", Race(partial(ours.transform, X), rivals, error, 1e-3), {}


def stream(rng):
    d = between(rng, 5, 3000)
    X, label = dense(rng, min(between(rng, 2000, 10**6), 4 * 10**6 // d + 1000), d, ["f4", "f8"])
    k = between(rng, 1, min(30, d // 2))
    rows = between(rng, max(30, len(X) // 300), 3000 + len(X) // 300)
    X = X[: max(rows, len(X) // rows * rows)]
    return f"partial_fit {label}, k={k}, {rows} rows", streams.stream(X, k, [rows]), {}


def cca(rng):
    dx, dy = between(rng, 3, 600), between(rng, 3, 600)
    X, label = dense(
        rng,
        min(between(rng, 10 * (dx + dy), 10**6), int(MOST_VALUES) // (dx + dy)),
        dx + dy,
        ["f4", "f8"],
    )
    contest = pairs.cca(X[:, :dx].copy(), X[:, dx:].copy(), k := between(rng, 1, min(dx, dy, 10)))
    contest.peers.pop("cca-zoo", None)
    contest.accuracy = 1e-3 if X.dtype == "f4" else 1e-7
    return f"CCA {label}, {dx} + {dy}, k={k}", contest, {}


def cca_with_confounds(rng):
    dx, dy, q = between(rng, 3, 300), between(rng, 3, 300), between(rng, 1, 30)
    rows = min(between(rng, 10 * (dx + dy + q), 10**6), int(MOST_VALUES) // (dx + dy + q))
    X, label = dense(rng, rows, dx + dy + q, ["f8"])
    k = between(rng, 1, min(dx, dy, 10))
    contest = pairs.adjusted_cca(*(part.copy() for part in np.hsplit(X, [dx, dx + dy])), k)
    return f"CCA {label}, {dx} + {dy}, {q} confounds, k={k}", contest, {}


def significance(rng):
    dx, dy, size = between(rng, 3, 100), between(rng, 3, 100), between(rng, 1, 4)
    rows = size * between(rng, 3 * (dx + dy), 3000)
    contest = permutations.permutation_test(rows, dx, dy, 2, 199, size)
    return f"significance {rows} x ({dx} + {dy}), in groups of {size}", contest, {}


def eigh(rng):
    is_sparse, k = rng.random() < 0.5, between(rng, 1, 30)
    size = between(rng, 2000, 60_000) if is_sparse else between(rng, 100, 3000)
    contest = pairs.eigh(
        pairs.graph(size, between(rng, 5, 30)) if is_sparse else pairs.kernel_matrix(size), k
    )
    return f"eigh {'sparse' if is_sparse else 'dense'} {size}, k={k}", contest, {}


def smallest(rng):
    name, size, k = (
        rng.choice(list(spectra.PROBLEMS)),
        between(rng, 1000, 30_000),
        between(rng, 2, 30),
    )
    draw = rng.random()
    if draw < 0.15:
        return f"eigh near sigma, plane {size}, k={k}", spectra.interior(size, k), {}
    if draw < 0.3:
        return f"eigh both ends, plane {size}, k={k}", spectra.both_ends(size, k), {}
    if draw < 0.45 and importlib.util.find_spec("pyamg"):
        return f"eigh with multigrid, cube {size}, k={k}", spectra.multigrid("cube", size, k), {}
    return f"eigh smallest, {name} {size}, k={k}", spectra.smallest(name, size, k), {}


def batch(rng):
    n, d = between(rng, 10, 2000), between(rng, 3, 150)
    k, count = between(rng, 1, max(1, min(n, d) // 3)), max(50, int(1e7 / (n * d + 20 * d * d)))
    if rng.random() < 0.3:
        return f"rolling {count} of {n} x {d}, k={k}", batches.rolling(n + count, n, d, k), {}
    return f"batch {count} of {n} x {d}, k={k}", batches.batch(count, n, d, k), {}


def gaps(rng):
    days, assets, k = between(rng, 400, 1200), between(rng, 20, 400), between(rng, 1, 6)
    if rng.random() < 0.25:
        return (
            f"batch 200 of {days} x {assets // 3} with gaps",
            windows.batch_with_gaps(200, days, assets // 3, min(k, 5)),
            {},
        )
    options = {
        "window": None if rng.random() < 0.3 else between(rng, 60, 300),
        "halflife": between(rng, 40, 200) if rng.random() < 0.4 else None,
        "scores": bool(rng.random() < 0.5),
    }
    contest = windows.rolling_with_gaps(days, assets, k=k, **options)
    return f"rolling {days} days of {assets} assets with gaps, k={k}, {options}", contest, {}


def files(rng):
    d = between(rng, 20, 1000)
    count, rows, k = between(rng, 1, 200), between(rng, 10**7, 10**8) // d, between(rng, 1, d // 4)
    contest = storage.shards(count, k, rows // count, d)
    contest.peers.pop("dask-ml", None)
    return f"files: {count} of {rows // count} x {d}, k={k}", contest, {}


def formats(rng):
    suffix, d = str(rng.choice(list(tables.FORMATS))), between(rng, 20, 3000)
    values = between(rng, 10**5, 10**6 if suffix == "xlsx" else 10**7)
    rows = max(values // d, 30)
    return f"{suffix}: {rows} x {d}", tables.any_format(suffix, rows, d), {}


def bed(rng):
    people = between(rng, 100, 3000)
    variants, k = between(rng, 3 * people, int(MOST_VALUES) // people), between(rng, 2, 20)
    contest = genotypes.simulated(people, variants, between(rng, 3, 25), k)
    return f"genotypes {people} x {variants}, k={k}", contest, {}


def large_bed(rng):
    people = between(rng, 5500, 30_000)  # plink2 advises its approximate method from 5,000
    variants, k = between(rng, 5 * 10**7, 2 * 10**8) // people, between(rng, 4, 20)
    contest = genotypes.simulated(people, variants, between(rng, 3, 25), k, "approx")
    return f"genotypes {people} x {variants}, k={k}, against approx", contest, {}


def rule(rng):
    name, d = rng.choice(["Oja", "Krasulina", "RGD", "iRSRG", "SSGD"]), 2 * between(rng, 2, 1000)
    return f"rule {name}, d={d}", samples.per_row(name, d, rows=20_000), {}


def command(rng):
    n, d = between(rng, 100, 20_000), between(rng, 12, 300)
    count = min(between(rng, 10, 1000), int(MOST_VALUES) // (n * d))
    return f"command: {count} files of {n} x {d}", batches.many_files(count, n, d), {}


KINDS = [fit] * 6 + [partial(fit, make=sparse)] * 2 + [partial(fit, make=flat)] + [everyday] * 3
KINDS += [
    partial(transform, fitting=False),
    partial(transform, fitting=True),
    stream,
    cca,
    cca_with_confounds,
    significance,
    eigh,
    smallest,
    svd,
    batch,
    gaps,
    files,
    formats,
    formats,
    bed,
    large_bed,
    rule,
    command,
]


def regret(ours, routes):
    """Our time over that of the fastest route that converges."""
    best = ours.seconds
    for name, call in routes.items():
        entry = race.Entry(name, call)
        try:
            entry.run()
        except ValueError:  # too few passes for any answer
            continue
        if entry.answer.report_.converged and entry.seconds < 1.5 * best:
            entry.run()
            best = min(best, statistics.fmean(entry.times))
    return ours.seconds / best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--cases", type=int, default=5 * len(KINDS))
    parser.add_argument("--seeds", type=int, nargs="+")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    ratios, regrets, wrong = {}, [], 0
    for seed in arguments.seeds or range(arguments.first, arguments.first + arguments.cases):
        label, contest, routes = KINDS[seed % len(KINDS)](np.random.default_rng(seed))
        ours, (best, *_) = race.run(contest, rounds=3)
        ratio, is_rival = (
            best.seconds / ours.seconds,
            best.error <= max(contest.accuracy, ours.error),
        )
        if is_rival:
            ratios.setdefault(label.split()[0].strip(":"), []).append(ratio)
        regrets += [regret(ours, routes)] if routes else []
        is_wrong = not ours.error <= contest.accuracy / 5
        wrong += is_wrong
        print(
            f"{seed:4} {ratio:6.1f}x  {label}: {format_seconds(ours.seconds)} ({ours.error:.0e}"
            f"{', WRONG' * is_wrong}); {best.name} ({best.error:.0e})"
            + "; no peer is accurate, so not counted" * (not is_rival)
            + (f"; auto / best {regrets[-1]:.2f}" if routes and regrets[-1] > 1.2 else ""),
            flush=True,
        )
    kinds = ratios.keys() - {"rule"}
    ratios["every kind but the rules"] = [ratio for kind in kinds for ratio in ratios[kind]]
    print("\n| Kind | Cases | Geometric mean | Least |\n|---|---|---|---|")
    for kind, group in ratios.items():
        print(
            f"| {kind} | {len(group)} | {statistics.geometric_mean(group):.1f}x | {min(group):.2f}x |"
        )
    close = sum(regret <= 1.2 for regret in regrets)
    print(f"\n{wrong} wrong; auto within 20% of our best route in {close} of {len(regrets)}")


if __name__ == "__main__":
    main()
