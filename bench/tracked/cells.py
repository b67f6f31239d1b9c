"""From raw counts in .h5ad files to scores."""

import numpy as np
import scipy.sparse as sp

import rgdfast as rf

from . import synthetic

TOTAL, CLIP = 1e4, 10
WORKFLOW = {
    "normalize": TOTAL,
    "log1p": True,
    "features": "highly_variable",
    "scale": True,
    "clip": CLIP,
}
CHUNK = 10_000  # cells
BATCH_EFFECT = 0.3  # the spread of the log of each gene's capture rate between samples


def log_normalised(counts, total=TOTAL):
    totals = np.maximum(counts.sum(axis=1, dtype=np.float64), 1)
    return (sp.diags_array(total / totals) @ counts.astype(np.float64)).log1p()


def highly_variable(counts, number):
    """A mask of the genes with the most variance for their mean, in the first cells."""
    values = log_normalised(counts[:CHUNK])
    mean = values.mean(axis=0)
    dispersion = (values.power(2).mean(axis=0) - mean**2) / np.maximum(mean, 1e-12)
    return dispersion >= np.sort(dispersion)[-number]


def numbered(prefix, numbers, columns=None):
    """A frame for obs or var. Older anndata refuses to write the strings that pandas 3 would infer."""
    import pandas as pd

    return pd.DataFrame(columns, pd.Index([f"{prefix}{n}" for n in numbers], dtype=object))


def raw_file(cells, genes, chosen, copies=1, compression=None):
    """Simulated counts, with var["highly_variable"]. `copies` repeats the cells."""
    import anndata.io
    import h5py

    path = synthetic.CACHE / f"raw-{cells}-{genes}-{chosen}-{copies}-{compression}.h5ad"
    if path.exists():
        return path
    counts = sp.csr_array(synthetic.cached_cells(cells, genes).expm1().rint())
    mask = {"highly_variable": highly_variable(counts, chosen)}
    obs, var = numbered("cell", range(cells * copies)), numbered("gene", range(genes), mask)
    unfinished = path.with_suffix(".partial")
    anndata.AnnData(obs=obs, var=var).write_h5ad(unfinished)
    with h5py.File(unfinished, "r+") as file:
        storage = {"compression": compression, "indptr_dtype": "i8" if copies > 1 else "i4"}
        anndata.io.write_elem(file, "X", counts, dataset_kwargs=storage)
        for _ in range(copies - 1):
            anndata.io.sparse_dataset(file["X"]).append(counts)
    return unfinished.rename(path)


def sample_files(samples, cells, genes):
    """A raw file for each sample, of `cells` in all. Each captures every gene at a rate of its own."""
    import anndata

    def write(folder):
        folder.mkdir()
        rng = np.random.default_rng(0)
        counts = sp.csr_array(synthetic.cached_cells(cells, genes).expm1().rint())
        var = numbered("gene", range(genes))
        for sample, rows in enumerate(np.array_split(np.arange(cells), samples)):
            own = counts[rows[0] : rows[-1] + 1]
            rates = np.exp(BATCH_EFFECT * np.abs(rng.standard_normal(genes)))
            own.data += rng.poisson(own.data * (rates[own.indices] - 1))
            obs = numbered("cell", rows)
            anndata.AnnData(sp.csr_matrix(own), obs, var).write_h5ad(folder / f"{sample}.h5ad")

    folder = synthetic.cached_path(f"samples-{samples}-{cells}-{genes}", write)
    return [folder / f"{sample}.h5ad" for sample in range(samples)]


def samples_by_rgdfast(paths, chosen, k):
    """The scores, the loadings, and the positions of the genes."""
    steps = {"normalize": "median", "features": rf.select.VariableGenes(chosen, batch="source")}
    model = rf.PCA(k, **WORKFLOW | steps)
    scores = model.fit_transform(paths)
    return scores, model.components_[:, model.features_].T, model.features_


def by_rgdfast(source, k, **options):
    model = rf.PCA(k, **WORKFLOW, **options)
    scores = np.asarray(model.fit_transform(source))
    return scores, model.components_[:, model.features_].T


class RawCells:
    params = (None, "100MB")  # the chosen genes are held, and streamed
    param_names = ("memory",)

    def setup_cache(self):
        return raw_file(3000, 4000, 800, copies=20)

    def time_counts_to_scores(self, path, memory):
        by_rgdfast(path, 20, memory=memory)

    def peakmem_counts_to_scores(self, path, memory):
        self.time_counts_to_scores(path, memory)


class Samples:
    def setup_cache(self):
        return sample_files(6, 30_000, 6000)

    def setup(self, paths):
        if not hasattr(getattr(rf, "select", None), "VariableGenes"):
            raise NotImplementedError("this version does not choose genes")

    def time_samples_to_scores(self, paths):
        samples_by_rgdfast(paths, 2000, 50)

    def peakmem_samples_to_scores(self, paths):
        self.time_samples_to_scores(paths)
