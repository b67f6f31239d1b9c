"""`CommonVariants` keeps what NumPy's counts keep. tests/cli compares it with plink2."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from genotypes import genotypes, write_bed

import rgdfast as rf

RULE = rf.select.CommonVariants(maf=0.25, geno=0.1)


@pytest.fixture
def calls():
    return genotypes(60, 200, missing=0.08)


def passing(calls, founders=slice(None)):
    copies, alleles = np.nansum(calls[founders], 0), 2 * np.isfinite(calls[founders]).sum(0)
    is_common = 4 * np.minimum(copies, alleles - copies) >= alleles
    return np.flatnonzero(is_common & (10 * np.isnan(calls).sum(0) <= len(calls)))


STORES = {
    "bed": lambda calls, path: write_bed(path, calls),
    "workers": lambda calls, path: rf.open_data(write_bed(path, calls), client="synchronous"),
    "array": lambda calls, _: calls,
    "csc": lambda calls, _: sp.csc_array(calls),
    "dask": lambda calls, _: da.from_array(calls, (25, -1)),
}


@pytest.mark.parametrize("clip", [None, 2])
@pytest.mark.parametrize("store", STORES)
def test_the_fit_is_that_of_the_variants_that_pass(calls, store, clip, tmp_path):
    X, kept = STORES[store](calls, tmp_path / "a.bed"), passing(calls)
    options = {"scale": "binomial", "missing": np.nan, "clip": clip, "tol": 1e-5}
    model = rf.PCA(2, features=RULE, **options)
    scores = np.asarray(model.fit_transform(X))
    assert 20 < len(kept) < 180
    np.testing.assert_array_equal(model.features_, kept)
    of_kept = rf.PCA(2, **options).fit(calls[:, kept])
    right = of_kept.transform(calls[:, kept], least_squares=store in ("bed", "workers"))
    np.testing.assert_allclose(scores, right, atol=1e-3)
    np.testing.assert_allclose(model.transform(X), right, atol=1e-3)


def test_frequencies_are_the_founders_and_call_rates_everyones(calls, tmp_path):
    path = write_bed(tmp_path / "a.bed", calls)
    lines = (tmp_path / "a.fam").read_text().splitlines(True)
    lines[30:] = [line.replace(" 0 0 ", " 0 mother ", 1) for line in lines[30:]]
    (tmp_path / "a.fam").write_text("".join(lines))
    kept = passing(calls, slice(30))
    assert not np.array_equal(kept, passing(calls))
    np.testing.assert_array_equal(rf.PCA(2, features=RULE).fit(path).features_, kept)


def test_a_saved_model_needs_only_its_variants_and_they_stay_packed(calls, tmp_path):
    path, kept = write_bed(tmp_path / "a.bed", calls), passing(calls)[::-1]
    model = rf.PCA(2, scale="binomial", features=RULE).fit(path)
    model.save(tmp_path / "model.npz")
    loaded = rf.load(tmp_path / "model.npz")
    assert loaded.features == RULE
    assert loaded.scoring(path).table.access.is_packed
    other = write_bed(tmp_path / "b.bed", 2 - calls[:, kept], kept, alleles=["GA"] * len(kept))
    np.testing.assert_allclose(loaded.transform(other), model.transform(path), atol=1e-4)


def test_mistakes_are_named(calls):
    with pytest.raises(ValueError, match="maf must be a number from 0 to 1, not 5"):
        rf.select.CommonVariants(maf=5)
    with pytest.raises(ValueError, match="No variants are left"):
        rf.PCA(2, features=rf.select.CommonVariants(maf=0.6), missing=np.nan).fit(calls)
    with pytest.raises(ValueError, match="allele frequency is for counts from 0 to 2"):
        rf.PCA(2, features=RULE, missing=np.nan).fit(3 * calls)
    with pytest.raises(ValueError, match="depends on all of the rows"):
        rf.StreamingPCA(2, features=RULE).fit(np.nan_to_num(calls))
