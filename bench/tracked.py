"""What asv tracks from commit to commit, on synthetic data that is quick to make."""

import numpy as np
from scipy.sparse.linalg import aslinearoperator, splu

import rgdfast as rf

from . import data
from .workloads import (
    cells,
    containers,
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

CASES = {
    "tall": lambda: data.decaying(60_000, 768),
    "tall float64": lambda: data.decaying(30_000, 768, dtype=np.float64),
    "tall Fortran": lambda: np.asfortranarray(data.decaying(60_000, 768)),
    "narrow": lambda: data.decaying(1_000_000, 64),
    "uint8": lambda: data.patches(60_000, 16),
    "large": lambda: data.decaying(8_000, 4_000),
    "wide": lambda: data.decaying(1_000, 40_000),
    "sparse": lambda: data.cells(12_000, 4_000),
}


class Fit:
    params = (list(CASES), [10, 50])
    param_names = ("data", "k")

    def setup(self, case, k):
        self.X = CASES[case]()

    def time_fit(self, case, k):
        rf.PCA(k).fit(self.X)

    def peakmem_fit(self, case, k):
        rf.PCA(k).fit(self.X)


class Transform:
    params = (1, 100, 50_000)
    param_names = ("rows",)

    def setup(self, rows):
        X = data.decaying(50_000, 784)
        self.model, self.X = rf.PCA(50).fit(X), X[:rows]

    def time_transform(self, rows):
        self.model.transform(self.X)


class Overheads:
    def setup(self):
        self.X = data.decaying(150, 4, dtype=np.float64)

    def time_small_fit(self):
        rf.PCA(2).fit(self.X)

    def timeraw_import(self):
        return "from rgdfast import PCA", "import numpy"


class PerRow:
    params = (["Oja", "Krasulina", "RGD", "iRSRG", "SSGD"], [20, 784])
    param_names = ("rule", "d")

    def setup(self, rule, d):
        self.ours, self.reference = samples.contestants(rule, data.decaying(20_000, d, dtype=float))

    def time_kernel(self, rule, d):
        self.ours()

    def time_reference(self, rule, d):
        self.reference()


class Stream:
    params = (["exact", "history", "oja"], [10, 1000])
    param_names = ("solver", "rows")

    def setup(self, solver, rows):
        self.X = data.decaying(20_000, 784)

    def time_stream(self, solver, rows):
        streams.streamed(rf.StreamingPCA(10, solver=solver), self.X, rows)

    def peakmem_stream(self, solver, rows):
        self.time_stream(solver, rows)


class Pairs:
    def setup(self):
        self.views = np.hsplit(data.decaying(40_000, 784), 2)
        self.sparse, self.dense = pairs.graph(50_000), pairs.kernel_matrix(2500)

    def time_cca(self):
        rf.CCA(4).fit(*self.views)

    def time_streaming_cca(self):
        rf.StreamingCCA(solver="quotient").fit(*self.views)

    def time_sparse_eigh(self):
        rf.eigh(self.sparse, 10)

    def time_dense_eigh(self):
        rf.eigh(self.dense, 10)


class SmallestEigenvalues:
    params = ("plane", "cube", "neighbours", "membrane")

    def setup(self, problem):
        self.A, self.B = spectra.PROBLEMS[problem](10_000)

    def time_smallest(self, problem):
        rf.eigh(self.A, 10, B=self.B, which="smallest")


class OtherEigenvalues:
    def setup(self):
        self.A = spectra.plane(10_000)[0]
        self.factor = splu(self.A.tocsc())

    def time_sigma(self):
        rf.eigh(self.A, 10, sigma=1.01)

    def time_both(self):
        rf.eigh(self.A, 10, which="both")

    def time_preconditioner(self):
        rf.eigh(aslinearoperator(self.A), 10, which="smallest", preconditioner=self.factor.solve)


class Storage:
    def setup(self):
        self.paths = storage.write_shards(data.scratch_folder("shards"), 4, rows=20_000)

    def time_shards(self):
        rf.PCA(10).fit(self.paths)


BED_CASES = {  # people, variants, populations and components
    "wide": (2_000, 20_000, 12, 10),
    "tall": (20_000, 4_000, 12, 10),
    "many components": (500, 20_000, 12, 40),
    "half noise": (2_000, 20_000, 6, 10),
}


class Genotypes:
    params = (list(BED_CASES),)
    param_names = ("case",)

    def setup(self, case):
        *sizes, self.k = BED_CASES[case]
        self.prefix = genotypes.simulated_bed(*sizes)
        self.out = data.scratch_folder("plink") / "out"

    def time_command(self, case):
        genotypes.run(genotypes.our_command(self.prefix, self.k), self.out)

    def peakmem_fit(self, case):
        rf.PCA(self.k, scale="binomial").fit(f"{self.prefix}.bed")


class RawCells:
    params = (None, "100MB")  # the chosen genes are held, and streamed
    param_names = ("memory",)

    def setup_cache(self):
        return cells.raw_file(3000, 4000, 800, copies=20)

    def time_counts_to_scores(self, path, memory):
        cells.by_rgdfast(path, 20, memory=memory)

    def peakmem_counts_to_scores(self, path, memory):
        self.time_counts_to_scores(path, memory)


class Containers:
    def setup(self):
        self.wide = containers.write_wide(500, 4000)
        self.shards = str(containers.write_shards(300, 100, 128) / "*.parquet")
        self.gzip = containers.write_gzip_columns(60_000, 300)
        self.model, self.out = rf.PCA(32).fit(self.shards), data.scratch_folder("scores")

    def time_wide_parquet(self):
        rf.PCA(10).fit(self.wide)

    def time_parquet_shards(self):
        rf.PCA(10).fit(self.shards)

    def time_gzip_hdf5(self):
        rf.PCA(10).fit(self.gzip)

    def time_scores_as_csv(self):
        self.model.transform(self.shards, self.out / "scores.csv")


class AdjustedPairs:
    def setup(self):
        self.views = permutations.linked_views(2000, 100, 50)
        self.confounds = data.decaying(2000, 10)
        self.model = rf.CCA(5).fit(*self.views, confounds=self.confounds)

    def time_confounds(self):
        rf.CCA(5).fit(*self.views, confounds=self.confounds)

    def time_permutations(self):
        self.model.significance(*self.views, confounds=self.confounds, permutations=199)

    def time_permutations_of_groups(self):
        design = {"confounds": self.confounds, "groups": np.arange(2000) // 2, "permutations": 49}
        self.model.significance(*self.views, **design)


class Windows:
    params = (250, None)
    param_names = ("window",)

    def setup(self, window):
        self.X = windows.returns(400, 300)

    def time_rolling_with_gaps(self, window):
        rf.rolling_pca(self.X, window, 3, min_periods=100, halflife=120)

    def time_ordered_with_scores(self, window):
        rf.rolling_pca(self.X, window, 3, min_periods=100, keep_order=True, scores=True)


class SVD:
    def setup(self):
        self.A = data.decaying(2000, 1500)

    def time_svd(self):
        rf.svd(self.A, 32)


class Batches:
    def setup(self):
        self.X = data.decaying(250_000, 64)
        self.gapped = self.X[:50_000].reshape(-1, 250, 64).copy()
        self.gapped[:, ::7, ::5] = np.nan

    def time_batch(self):
        rf.batch_pca(self.X.reshape(-1, 250, 64), 5)

    def time_batch_with_gaps(self):
        rf.batch_pca(self.gapped, 5, missing=np.nan, scores=True)

    def time_rolling(self):
        rf.rolling_pca(self.X[:3000], 250, 3)

    def time_private(self):
        rf.PrivatePCA(5, epsilon=1, delta=1e-6, row_norm=4).fit(self.X)


class Tables:
    def setup(self):
        self.tall, self.wide = tables.write_csv(20_000, 100, True), tables.write_csv(300, 5000)

    def time_csv_with_nulls(self):
        rf.PCA(10, missing=np.nan).fit(self.tall)

    def time_wide_csv(self):
        rf.PCA(10).fit(self.wide)
