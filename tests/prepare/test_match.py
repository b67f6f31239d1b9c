"""`transform` finds the fitted columns by name, and fits scores to the values that are there."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from genotypes import genotypes, write_bed
from oracle import decaying

import rgdfast as rf


def least_squares(model, X):
    rows = (X - model.mean_) / model.scale_
    axes = model.components_.astype(float).T
    return np.array([np.linalg.lstsq(axes[z == z], z[z == z])[0] for z in rows])


@pytest.fixture
def cohort(tmp_path):
    calls = genotypes(61, 300, missing=0.05)
    model = rf.PCA(3, scale="binomial").fit(write_bed(tmp_path / "fitted.bed", calls))
    return calls, model


def test_another_order_swapped_alleles_and_extra_variants(cohort, tmp_path):
    calls, model = cohort
    rng = np.random.default_rng(1)
    order, swapped = rng.permutation(340), rng.random(340) < 0.4
    other = np.hstack([calls, genotypes(61, 40)])[:, order]
    other[:, swapped] = 2 - other[:, swapped]
    path = write_bed(tmp_path / "b.bed", other, order, alleles=np.where(swapped, "GA", "AG"))
    fitted = tmp_path / "fitted.bed"
    np.testing.assert_allclose(model.transform(path), model.transform(fitted), atol=1e-4)
    np.testing.assert_allclose(model.score_samples(path), model.score_samples(fitted))
    flipped = int(swapped[order < 300].sum())
    assert model.scoring(path).match.counts() == {"matched": 300, "flipped": flipped, "absent": 0}


def test_cca_finds_and_flips_its_variants_too(tmp_path):
    calls, traits = genotypes(80, 9, missing=0.05), decaying(80, 3)
    path = write_bed(tmp_path / "a.bed", calls, chromosomes=["1"] * 7 + ["X"] * 2)
    model = rf.CCA(2).fit(rf.open_data(path, columns=slice(8)), traits)
    right = rf.CCA(2, missing=np.nan).fit(calls[:, :8], traits).transform(calls[:, :8])
    np.testing.assert_allclose(model.transform(path), right, atol=1e-4)
    calls[:, :2] = 2 - calls[:, :2]
    write_bed(path, calls[:, ::-1], range(8, -1, -1), alleles=["AG"] * 7 + ["GA"] * 2)
    np.testing.assert_allclose(model.transform(path), right, atol=1e-4)


def test_an_allele_that_nobody_carries_is_counted_as_none(cohort, tmp_path):
    calls, model = cohort
    calls[:, :2] = 0
    path = write_bed(tmp_path / "b.bed", calls, alleles=["0G", "0A", *["AG"] * 298])
    calls[:, 1] = 2
    right = model.transform(write_bed(tmp_path / "c.bed", calls))
    np.testing.assert_allclose(model.transform(path), right, atol=1e-4)


@pytest.mark.parametrize("memory", [None, 15_000])
def test_absent_variants_are_counted_or_fitted_around(cohort, memory, tmp_path):
    calls, model = cohort
    path = write_bed(tmp_path / "b.bed", calls[:, 100:], range(100, 300))
    with pytest.raises(ValueError, match=r"lacks 100 of the fitted .*'rs0:A'.* has 200\. least_sq"):
        model.transform(path)
    calls[:, :100] = np.nan
    scores = model.set_params(memory=memory).transform(path, least_squares=True)
    np.testing.assert_allclose(scores, least_squares(model, calls), atol=1e-5)
    with pytest.raises(ValueError, match="lacks 300"):
        model.transform(write_bed(path, calls, alleles=["CT"] * 300), least_squares=True)


def test_repeated_names_match_only_in_order(tmp_path):
    calls, ids = genotypes(20, 6), [0, 1, 1, 2, 3, 4]
    path = write_bed(tmp_path / "a.bed", calls, ids)
    model = rf.PCA(2).fit(rf.open_data(path, columns=slice(5)))
    np.testing.assert_allclose(
        model.transform(path), rf.PCA(2).fit_transform(calls[:, :5]), 0, 1e-4
    )
    with pytest.raises(ValueError, match="'rs1:A' stands for more than one"):
        model.transform(write_bed(path, calls[:, ::-1], ids[::-1]))


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("options", [{}, {"scale": True, "whiten": True}, {"center": False}])
def test_least_squares_on_rows_with_gaps(layout, options):
    X = decaying(50, 12) + 1
    model = rf.PCA(4, **options).fit(X)
    X[5:][np.random.default_rng(0).random((45, 12)) < 0.3] = np.nan
    X[5], X[6, 2:] = np.nan, np.nan  # too few values to settle four scores
    right = least_squares(model, X) / (np.sqrt(model.explained_variance_) if model.whiten else 1)
    np.testing.assert_allclose(model.transform(layout(X), least_squares=True), right, atol=1e-8)


def test_genes_in_another_order_but_not_a_frames_columns(tmp_path):
    frame = pd.DataFrame(decaying(30, 8), map(str, range(30)), list("abcdefgh"))
    model = rf.PCA(2).fit(frame)
    other = frame.assign(z=1.0)[list("hzgfedcba")]
    anndata.AnnData(other).write_h5ad(tmp_path / "cells.h5ad")
    np.testing.assert_allclose(model.transform(tmp_path / "cells.h5ad"), model.transform(frame))
    with pytest.raises(ValueError, match="feature names should match"):
        model.transform(other)


def test_a_scores_file_has_family_and_individual_ids_as_they_stand(cohort, tmp_path):
    fam = tmp_path / "fitted.fam"
    fam.write_text(fam.read_text().replace("F0 I1", "-1 -1"))
    cohort[1].transform(tmp_path / "fitted.bed", out=tmp_path / "s.tsv")
    lines = [line.split()[:2] for line in (tmp_path / "s.tsv").read_text().splitlines()]
    assert lines[:4] == [["FID", "IID"], ["F0", "I0"], ["-1", "-1"], ["F1", "I0"]]
