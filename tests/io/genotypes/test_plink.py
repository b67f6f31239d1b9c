"""PLINK file sets: the packed loader under every estimator, their text files, and joins."""

import numpy as np
import pytest
from distributed import Client
from genotypes import genotypes, least_squares, write_bed
from oracle import assert_fits

import rgdfast as rf
from rgdfast._methods.lanczos import Lanczos

pytestmark = pytest.mark.usefixtures("held_or_not")


@pytest.fixture(params=["held", "read in every pass"])
def held_or_not(request, monkeypatch):
    if request.param != "held":
        monkeypatch.setattr("rgdfast._io.holding.SMALL_FILES", 0)
        monkeypatch.setattr("rgdfast._io.holding.HELD_SHARE", 0)


def assert_same_fit(X, calls, k=2, **options):
    model = rf.PCA(k, scale="binomial", missing=np.nan, **options).fit(X)
    assert_fits(model, calls)
    np.testing.assert_allclose(
        model.transform(X, least_squares=False), scores(model, calls), atol=1e-3
    )
    return model


def scores(model, calls):
    filled = np.where(np.isnan(calls), model.fill_, calls)
    return (filled - model.mean_) / model.scale_ @ model.components_.T


def test_hapmap_straight_from_its_bed(reference_data):
    published = [26.467988137, 23.514010331, 6.957985524, 6.085561262, 4.425828380]
    everything = rf.open_data(reference_data / "hapmap3.bed", columns=slice(None))
    for tol in None, 1e-9:
        model = rf.PCA(5, scale="binomial", tol=tol).fit(everything)
        np.testing.assert_allclose(model.explained_variance_ * 956 / 14389, published, tol or 1e-4)


@pytest.mark.parametrize("by_people", [False, True])
@pytest.mark.parametrize("shape", [(130, 403), (403, 130)])
@pytest.mark.parametrize("solver", ["exact", "krylov", "davidson"])
def test_each_route_in_each_shape_and_layout(solver, shape, by_people, tmp_path):
    calls = genotypes(*shape, missing=0.03)
    calls[:, 0], calls[:, 1], calls[1:, 2] = 2, 0, 2
    assert_same_fit(write_bed(tmp_path / "a.bed", calls, by_people=by_people), calls, solver=solver)


def test_a_step_is_one_read_when_people_outnumber_variants(tmp_path, monkeypatch):
    steps, step = [], Lanczos._step
    monkeypatch.setattr(Lanczos, "_step", lambda self: steps.append(step(self)))
    calls = genotypes(900, 400)
    model = assert_same_fit(write_bed(tmp_path / "a.bed", calls), calls, solver="krylov")
    assert model.report_.passes == len(steps) + 2  # one for the moments, and one for the loadings


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"center": False},
        {"scale": True},
        {"scale": "binomial", "clip": 2},
        {"features": [5, 9, 2]},
    ],
)
def test_options_and_weights_as_for_an_array(options, tmp_path):
    calls = genotypes(50, 120, missing=0.05)
    path, weights = write_bed(tmp_path / "a.bed", calls), np.arange(50) % 3
    for given in None, weights:
        model = rf.PCA(2, missing=np.nan, **options)
        right = model.fit(calls, sample_weight=given).explained_variance_
        right_scores = model.transform(calls)
        np.testing.assert_allclose(model.fit(path, None, given).explained_variance_, right, 1e-4)
        np.testing.assert_allclose(
            model.transform(path, least_squares=False), right_scores, atol=5e-3
        )


def test_the_other_estimators(tmp_path):
    calls = genotypes(90, 21, missing=0.05)
    x, y = (
        write_bed(tmp_path / "x.bed", calls[:, :11]),
        write_bed(tmp_path / "y.bed", calls[:, 11:]),
    )
    right = rf.CCA(2, missing=np.nan).fit(calls[:, :11], calls[:, 11:]).correlations_
    np.testing.assert_allclose(rf.CCA(2).fit(x, y).correlations_, right, 1e-4)
    mixed = rf.CCA(2, missing=np.nan).fit(x, calls[:, 11:])
    np.testing.assert_allclose(mixed.correlations_, right, 1e-4)
    for X, values in (x, calls[:, :11]), (rf.open_data(x, transpose=True), calls[:, :11].T):
        right = rf.PCA(2, missing=np.nan).fit(values).explained_variance_
        for model in rf.PCA(2), rf.StreamingPCA(2):
            np.testing.assert_allclose(model.fit(X).explained_variance_, right, 1e-4)


def test_the_solvers_that_draw_single_rows(tmp_path):
    calls = genotypes(400, 60, missing=0.03)
    assert_same_fit(write_bed(tmp_path / "a.bed", calls), calls, solver="irsrg")


def test_cca_refuses_families_in_another_order(tmp_path):
    x = write_bed(tmp_path / "x.bed", genotypes(40, 3))
    y = write_bed(tmp_path / "y.bed", genotypes(40, 3, seed=1), people=np.roll(range(40), 2))
    with pytest.raises(ValueError, match="row 0 is 'F0 I0'"):
        rf.CCA(1).fit(x, y)


@pytest.mark.usefixtures("reliable_cluster")
def test_on_the_workers_of_a_cluster(tmp_path):
    calls = genotypes(120, 300, missing=0.02)
    for own in np.split(np.arange(300), 2):
        write_bed(tmp_path / f"chr{own[0]}.bed", calls[:, own], own)
    with Client(processes=False, n_workers=1, protocol="inproc", dashboard_address=None) as client:
        X = rf.open_data(str(tmp_path / "chr*.bed"), client=client)
        for solver in "auto", "krylov":
            assert_same_fit(X, calls, solver=solver)
        part = rf.PCA(2).fit(tmp_path / "chr150.bed")
        assert part.scoring(X).table.access.is_remote
        np.testing.assert_allclose(
            part.transform(X), least_squares(part, calls[:, 150:]), atol=1e-3
        )


def test_people_and_variants_by_name_position_or_mask(tmp_path):
    calls, rng = genotypes(101, 200, missing=0.02), np.random.default_rng(0)
    path = write_bed(tmp_path / "a.bed", calls)
    for rows, columns in (rng.random(101) < 0.7, slice(3, 150)), (rng.permutation(101), [9, 4, 77]):
        assert_same_fit(rf.open_data(path, rows=rows, columns=columns), calls[rows][:, columns])
    named = rf.open_data(path, rows=["F3 I1", "F0 I0", "F9 I0"], columns=["rs7", "rs2", "rs5"])
    assert_same_fit(named, calls[[7, 0, 18]][:, [7, 2, 5]], k=1)


@pytest.mark.parametrize("axis", [0, 1])
def test_files_join_by_people_or_by_chromosome(axis, tmp_path):
    calls = genotypes(91, 700, missing=0.05)
    for number, own in enumerate(np.array_split(np.arange(calls.shape[axis]), 3)):
        names = {("people", "ids")[axis]: own}
        write_bed(tmp_path / f"chr{number}.bed", calls.take(own, axis), **names)
    fam = tmp_path / "chr1.fam"
    fam.write_text(fam.read_text().replace(" ", "\t"))
    assert_same_fit(str(tmp_path / "chr*.bed"), calls)
    assert_same_fit(rf.open_data(str(tmp_path / "chr*.bed"), columns=slice(40)), calls[:, :40])


def test_files_that_number_their_own_variants_are_joined(tmp_path):
    calls = genotypes(20, 60)
    paths = [write_bed(tmp_path / f"{i}.bed", part) for i, part in enumerate(np.hsplit(calls, 2))]
    whole = write_bed(tmp_path / "whole.bed", calls)
    expected = rf.PCA(2).fit_transform(whole)
    np.testing.assert_allclose(rf.PCA(2).fit(paths).transform(paths), expected, atol=1e-4)


def test_joins_refuse_repeated_variants_and_unrelated_files(tmp_path):
    calls = genotypes(20, 30)
    first = write_bed(tmp_path / "a.bed", calls)
    with pytest.raises(ValueError, match=r"b\.bed repeats 10 variant.* rs20 of .*a\.bed"):
        rf.PCA(2).fit([first, write_bed(tmp_path / "b.bed", np.roll(calls, 10, 1), range(20, 50))])
    other = write_bed(tmp_path / "b.bed", calls, range(30, 60), people=range(1, 21))
    with pytest.raises(ValueError, match="neither the same people nor the same variants"):
        rf.PCA(2).fit([first, other])


@pytest.mark.parametrize(
    "edit",
    [
        str.rstrip,
        lambda text: f"\n{text}\n \n",
        lambda text: text.replace("\t", " ").replace(" ", " \t "),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\tA\t", "\t" + "A" * 600 + "\t", 1).replace("\t0\t", "\t"),
    ],
)
def test_text_files_as_plink_reads_them(edit, tmp_path):
    calls = genotypes(41, 30)
    path = write_bed(tmp_path / "a.bed", calls)
    for text in tmp_path / "a.fam", tmp_path / "a.bim":
        text.write_text(edit(text.read_text()))
    assert assert_same_fit(path, calls).feature_names_in_[-1] == "rs29:A"


@pytest.mark.parametrize(
    ("name", "edit", "fault"),
    [
        ("a.bed", lambda data: data[:100], r"a\.bed: it is truncated"),
        ("a.bed", lambda data: b"chr" + data[3:], "does not start as a PLINK"),
        ("a.fam", lambda data: data.split(b"\n", 2)[2], "more than the 41 people of its .fam"),
        ("a.bim", lambda data: b"1\n" + data, r"a\.bim: a line has too few fields"),
    ],
)
def test_damage_is_named(name, edit, fault, tmp_path):
    path = write_bed(tmp_path / "a.bed", genotypes(43, 30))
    (tmp_path / name).write_bytes(edit((tmp_path / name).read_bytes()))
    with pytest.raises(ValueError, match=fault):
        rf.PCA(2).fit(path)


@pytest.mark.parametrize(
    ("codes", "left_out"),
    [
        (["chrX", "Y", "MT", "chrM", "XY", "0"], 4),
        (["23", "24", "26", "25", "22", "PAR1"], 3),
        (["0X", "0Y", "chr026", "27", "28", "scaffold_7"], 3),
    ],
)
def test_a_fit_leaves_out_sex_chromosomes_and_mitochondria(codes, left_out, tmp_path):
    calls = genotypes(30, 56)
    path = write_bed(tmp_path / "a.bed", calls, chromosomes=codes + ["2"] * 50)
    with pytest.warns(UserWarning, match=f"Left out {left_out} variant"):
        assert_same_fit(path, calls[:, left_out:])
    whole = rf.PCA(2).fit(rf.open_data(path, columns=slice(None)))
    np.testing.assert_allclose(whole.transform(path), scores(whole, calls), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "flag"), [("a.pgen", "--pfile"), ("a.vcf.gz", "--vcf"), ("a.bgen", "--bgen")]
)
def test_other_formats_get_the_command_that_converts_them(name, flag, tmp_path):
    (tmp_path / name).touch()
    with pytest.raises(ValueError, match=rf"plink2 {flag} .* --make-bed --out .*\ba'?$"):
        rf.PCA(2).fit(tmp_path / name)


@pytest.mark.parametrize("code", [9, -1, -127])
def test_binomial_scaling_refuses_what_is_not_a_count(code):
    calls = genotypes(300, 20).astype("i1")
    model = rf.PCA(2, scale="binomial").fit(calls)
    calls[7, 3] = code
    for call in model.transform, model.fit:
        with pytest.raises(ValueError, match=f"holds {code} at row 7, column 3"):
            call(calls)
    model.set_params(missing=code).fit(calls).transform(calls)


def test_people_in_another_order_are_aligned(tmp_path):
    calls, order = genotypes(41, 90, missing=0.05), np.random.default_rng(0).permutation(41)
    first = write_bed(tmp_path / "a.bed", calls[:, :50])
    second = write_bed(tmp_path / "b.bed", calls[order, 50:], range(50, 90), order)
    assert_same_fit([first, second], calls)


@pytest.mark.parametrize("by_people", [False, True])
def test_batches_of_people_are_aligned_by_variant_and_allele(by_people, tmp_path):
    calls, rng = genotypes(62, 90, missing=0.05), np.random.default_rng(0)
    calls[:30, 0] = 0
    order, swapped = rng.permutation(90), rng.random(90) < 0.4
    first = write_bed(tmp_path / "a.bed", calls[:30], alleles=["0G"] + ["AG"] * 89)
    other = np.where(swapped, 2 - calls[30:, order], calls[30:, order])
    alleles = np.where(swapped, "GA", "AG")
    second = write_bed(tmp_path / "b.bed", other, order, range(30, 62), None, alleles, by_people)
    assert assert_same_fit([first, second], calls).feature_names_in_[0] == "rs0:A"

    alleles = ["AG"] * 89 + ["AT"]
    write_bed(second, calls[30:], people=range(30, 62), alleles=alleles)
    with pytest.raises(ValueError, match=r"89 in both, 1 only in .*b\.bed.*join='inner'"):
        rf.PCA(2).fit([first, second])
    assert_same_fit(rf.open_data([first, second], join="inner"), calls[:, :89])


def test_people_who_appear_twice_are_refused(tmp_path):
    calls = genotypes(30, 40)
    paths = [
        write_bed(tmp_path / f"{name}.bed", calls[own], people=own)
        for name, own in (("a", range(20)), ("b", range(14, 30)))
    ]
    with pytest.raises(ValueError, match=r"6 people .* 'F7 I0' in .*a\.bed and .*b\.bed"):
        rf.PCA(2).fit(paths)
    model = rf.PCA(2).fit(rf.open_data(paths, rows=np.r_[:20, 26:36]))
    assert_fits(model, calls)
    assert len(model.transform(paths)) == 36


def test_other_species(tmp_path):
    calls = genotypes(30, 66)
    path = write_bed(tmp_path / "a.bed", calls, chromosomes=np.repeat(np.arange(1, 34), 2))
    with pytest.raises(ValueError, match=r"chromosome 33, which a human cannot have.* autosomes"):
        rf.PCA(2).fit(path)
    with pytest.raises(ValueError, match="a species with 26 autosomes cannot"):
        rf.PCA(2).fit(rf.open_data(path, autosomes=26))
    with pytest.warns(UserWarning, match="Left out 6 variant"):
        model = rf.PCA(2).fit(rf.open_data(path, autosomes=29))
    used = calls[:, np.r_[:58, 62, 63]]  # 32 is pseudo-autosomal
    assert_fits(model, used)
    np.testing.assert_allclose(model.transform(path), scores(model, used), atol=1e-3)
    write_bed(path, calls, chromosomes=[*np.repeat(np.arange(1, 27), 2), *["X"] * 14])
    with pytest.raises(ValueError, match="both X and chromosome 23"):
        rf.PCA(2).fit(path)


def test_variants_are_left_out_by_name(tmp_path):
    calls = genotypes(30, 20)
    path = write_bed(tmp_path / "a.bed", calls)
    assert_same_fit(rf.open_data(path, exclude=["rs3", "rs0"]), np.delete(calls, [0, 3], 1))
    with pytest.raises(ValueError, match=r"exclude has 1 name.* 'rs99'"):
        rf.PCA(2).fit(rf.open_data(path, exclude=["rs3", "rs99"]))
