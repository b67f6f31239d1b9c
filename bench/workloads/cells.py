"""Single cells: from raw counts in .h5ad files to scores."""

from functools import partial

import numpy as np
import scipy.sparse as sp

import rgdfast as rf

from .. import peers
from ..race import Race
from ..tracked.cells import (
    CHUNK,
    CLIP,
    TOTAL,
    by_rgdfast,
    log_normalised,
    raw_file,
    sample_files,
    samples_by_rgdfast,
)

SOLVERS = "arpack", "covariance_eigh", "randomized"


def workflow_error(path):
    import anndata

    whole = anndata.read_h5ad(path)
    is_chosen = whole.var["highly_variable"].to_numpy()
    return scores_error(log_normalised(sp.csr_array(whole.X))[:, is_chosen])


def scores_error(values):
    """In float64, the worst of three errors.

    They are the components' residuals, their variances' distance from the largest eigenvalues, and
    the first cells' scores' distance from their projections.
    """
    n, mean = values.shape[0], values.mean(axis=0)
    deviation = np.sqrt((values.power(2).mean(axis=0) - mean**2) * n / (n - 1))
    deviation[deviation == 0] = 1

    def clipped(first):
        return ((values[first : first + CHUNK].toarray() - mean) / deviation).clip(-CLIP, CLIP)

    gram, centre = 0, 0
    for rows in map(clipped, range(0, n, CHUNK)):
        gram, centre = gram + rows.T @ rows, centre + rows.sum(axis=0) / n
    gram -= n * np.outer(centre, centre)
    largest = np.linalg.eigvalsh(gram)[::-1]

    def error(answer):
        scores, axes = answer
        images = gram @ axes
        variances = np.einsum("ij,ij->j", images, axes)
        residual = (np.linalg.norm(images - axes * variances, axis=0) / variances).max()
        expected = (clipped(0) - centre) @ axes
        missed = np.abs(variances / largest[: len(variances)] - 1).max()
        return max(
            residual, missed, np.abs(scores[:CHUNK] - expected).max() / np.abs(expected).max()
        )

    return error


def by_scanpy(cells, k, solver, persists=False):
    """`persists` keeps Dask's chosen genes in memory, so that later steps do not read again."""
    import scanpy as sc

    sc.pp.normalize_total(cells, target_sum=TOTAL)
    sc.pp.log1p(cells)
    cells = cells[:, cells.var["highly_variable"]].copy()
    if persists:
        cells.X = cells.X.persist()
    sc.pp.scale(cells, max_value=CLIP)
    sc.pp.pca(cells, k, svd_solver=solver)
    return np.asarray(cells.obsm["X_pca"]), cells.varm["PCs"]


def with_variable_genes(paths, chosen):
    """scanpy's steps up to the choice of genes."""
    import anndata
    import scanpy as sc

    cells = anndata.concat([anndata.read_h5ad(path) for path in paths], label="source")
    sc.pp.normalize_total(cells)
    sc.pp.log1p(cells)
    sc.pp.highly_variable_genes(cells, n_top_genes=chosen, batch_key="source")
    return cells


def samples_by_scanpy(paths, chosen, k, solver):
    import scanpy as sc

    cells = with_variable_genes(paths, chosen)
    genes = np.flatnonzero(cells.var["highly_variable"])
    cells = cells[:, genes].copy()
    sc.pp.scale(cells, max_value=CLIP)
    sc.pp.pca(cells, k, svd_solver=solver)
    return cells.obsm["X_pca"], cells.varm["PCs"], genes


def samples_error(paths, chosen):
    """Infinite unless the genes are scanpy's. The scores are checked from the raw counts."""
    import anndata

    genes = np.flatnonzero(with_variable_genes(paths, chosen).var["highly_variable"])
    counts = sp.vstack([sp.csr_array(anndata.read_h5ad(path).X) for path in paths], format="csr")
    totals = counts.sum(axis=1, dtype=np.float64)
    of_scores = scores_error(log_normalised(counts, np.median(totals[totals > 0]))[:, genes])
    return lambda answer: of_scores(answer[:2]) if np.array_equal(answer[2], genes) else np.inf


def raw_samples(samples=6, cells=100_000, genes=15_000, chosen=2000, k=50):
    paths = sample_files(samples, cells, genes)
    rivals = {
        f"scanpy {name}": partial(samples_by_scanpy, paths, chosen, k, name) for name in SOLVERS
    }
    ours = partial(samples_by_rgdfast, paths, chosen, k)
    return Race(ours, rivals, samples_error(paths, chosen), 1e-3)


def on_dask(cells=100_000, genes=15_000, chosen=2500, k=50):
    """Both sides get the same lazy AnnData, and Dask's threads."""
    import anndata
    import h5py

    path = raw_file(cells, genes, chosen)

    def lazy():
        with h5py.File(path) as file:
            obs, var = (anndata.io.read_elem(file[name]) for name in ("obs", "var"))
            X = anndata.experimental.read_elem_lazy(file["X"], chunks=(min(CHUNK, cells), genes))
        return anndata.AnnData(X, obs, var)

    rivals = {
        "scanpy on Dask": lambda: by_scanpy(lazy(), k, "covariance_eigh"),
        "scanpy on Dask, persisted": lambda: by_scanpy(lazy(), k, "covariance_eigh", True),
    }
    return Race(lambda: by_rgdfast(lazy(), k), rivals, workflow_error(path), 1e-3)


def compressed(cells=30_000, genes=15_000, k=10):
    import anndata
    from sklearn.decomposition import PCA

    path = raw_file(cells, genes, genes // 6, compression="gzip")
    X = sp.csr_array(anndata.read_h5ad(path).X)

    def by_scikit_learn():
        return PCA(k, svd_solver="arpack", tol=1e-3).fit(anndata.read_h5ad(path).X).components_

    return Race(
        lambda: rf.PCA(k).fit(path).components_,
        {"anndata, scikit-learn": by_scikit_learn},
        partial(peers.residual, X),
        1e-3,
    )


WORKLOADS = {
    "raw cells: six .h5ad, 100k x 15k, to 50 scores on 2,000 genes by batch": (12, raw_samples),
    "raw cells: Dask, 100k x 15k, to 50 scores on 2,500 given genes": (1, on_dask),
    "raw cells: gzip .h5ad of 30k x 15k, k=10": (1.5, compressed),
}
