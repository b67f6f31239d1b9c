"""`transform` finds the fitted columns by name, and fits scores to the values that are there."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from genotypes import genotypes, least_squares, write_bed
from oracle import decaying

import rgdfast as rf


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


def test_a_variant_with_another_pair_of_alleles_is_absent(cohort, tmp_path):
    calls, model = cohort
    model.save(tmp_path / "model.npz")
    path = write_bed(tmp_path / "b.bed", calls, alleles=["TA", "AT", "0T"] * 5 + ["AG"] * 285)
    calls[:, :15] = np.nan
    for own in model, rf.load(tmp_path / "model.npz"):
        assert own.scoring(path, True).match.counts() == {
            "matched": 285,
            "flipped": 0,
            "absent": 15,
        }
        found = own.transform(path, least_squares=True)
        np.testing.assert_allclose(found, least_squares(model, calls), atol=1e-5)


@pytest.mark.parametrize("knows_both_alleles", [True, False])
def test_one_person_whose_file_has_only_their_own_alleles(cohort, knows_both_alleles, tmp_path):
    calls, model = cohort
    if not knows_both_alleles:  # as in a file of format 2
        del model._variants
    person = np.nan_to_num(calls[:1])
    alleles = np.array(["G0", "AG", "A0"])[person[0].astype(int)]
    path = write_bed(tmp_path / "b.bed", np.where(person == 1, 1, 2), alleles=alleles)
    np.testing.assert_allclose(model.transform(path), least_squares(model, person), atol=1e-4)


def test_sites_and_alleles_part_equal_ids(tmp_path):
    calls = genotypes(40, 12)
    ids = np.array([None, None, None, 1, 1, 2, 2, 3, 4, 5, 6, 7])
    positions = np.array([1, 2, 3, 4, 5, 6, 6, 7, 8, 9, 10, 11])
    alleles = np.array(["AG"] * 6 + ["TG"] + ["AG"] * 5)
    path = write_bed(tmp_path / "a.bed", calls, ids, alleles=alleles, positions=positions)
    model = rf.PCA(2).fit(path)
    other = {"alleles": alleles[::-1], "positions": positions[::-1], "chromosomes": ["chr1"] * 12}
    write_bed(path, calls[:, ::-1], ids[::-1], **other)
    np.testing.assert_allclose(model.transform(path), least_squares(model, calls), atol=1e-5)
    write_bed(path, calls, ids, alleles=alleles, positions=positions + 100)
    assert model.scoring(path, True).match.counts() == {"matched": 5, "flipped": 0, "absent": 7}


@pytest.mark.parametrize("by_people", [False, True])
@pytest.mark.parametrize(
    ("people", "k", "memory"), [(1, 3, None), (701, 3, 200_000), (333, 20, None), (300, 47, None)]
)
def test_missing_calls_do_not_shrink_scores_by_default(people, k, memory, by_people, tmp_path):
    calls = genotypes(60 + people, 403)
    model = rf.PCA(k, scale="binomial").fit(write_bed(tmp_path / "a.bed", calls[:60]))
    new, rng = calls[60:], np.random.default_rng(0)
    new[::2][rng.random(new[::2].shape) < 0.5] = np.nan
    path = write_bed(tmp_path / "b.bed", new, by_people=by_people)
    found = model.set_params(memory=memory).transform(path)
    np.testing.assert_allclose(found, least_squares(model, new), atol=1e-3)
    filled = np.nan_to_num((new - model.mean_) / model.scale_) @ model.components_.T
    np.testing.assert_allclose(model.transform(path, least_squares=False), filled, atol=1e-3)


def test_many_components_and_too_few_calls_to_settle_them(tmp_path):
    calls = genotypes(80, 200, missing=0.02)
    model = rf.PCA(50).fit(write_bed(tmp_path / "a.bed", calls))
    calls[3, 55:] = calls[4, 20:] = calls[9] = np.nan
    found = model.transform(write_bed(tmp_path / "a.bed", calls), least_squares=True)
    np.testing.assert_allclose(found, least_squares(model, calls), rtol=1e-5, atol=1e-5)


def test_too_little_of_the_model_is_refused_with_its_share(cohort, tmp_path):
    calls, model = cohort
    path = write_bed(tmp_path / "b.bed", calls[:, :6])
    share = 100 * np.square(model.components_[:, :6]).sum() / 3
    with pytest.raises(ValueError, match=rf"6 of the 300 .*\(2.0%\), which hold {share:.2g}%"):
        model.transform(path, least_squares=True)
    calls[5, 2:] = calls[8] = np.nan
    write_bed(path, calls)
    with pytest.raises(ValueError, match=r"2 of the people have too few calls .* 'F2 I1'"):
        model.transform(path)
    found = model.transform(path, least_squares=True)
    np.testing.assert_allclose(found, least_squares(model, calls), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("columns", [3000, 250])
def test_unshrink_gives_new_rows_the_spread_of_fitted_ones(columns):
    rng = np.random.default_rng(0)
    signal = 3 * (columns / 300) ** 0.5
    X = rng.normal(size=(1300, columns))
    X[:, 0] = rng.choice([-1, 1], 1300) * (1 + signal) ** 0.5
    model = rf.PCA(1).fit(X[:300])
    spread = model.explained_variance_[0] ** 0.5
    assert model.transform(X[300:]).std() < 0.85 * spread
    assert model.transform(X[300:], unshrink=True).std() == pytest.approx(spread, rel=0.08)


def test_unshrink_leaves_components_in_the_noise_alone():
    X = np.random.default_rng(0).normal(size=(60, 400))
    model = rf.PCA(20, whiten=True).fit(X[:50])
    np.testing.assert_array_equal(
        model.transform(X[50:], unshrink=True)[:, -1], model.transform(X[50:])[:, -1]
    )
