import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saved import older_streams
from saved.models import MODELS, ROWS, scores

import rgdfast as rf
from rgdfast._cli.display import attributes, plain
from rgdfast._persist.description import FORMAT
from rgdfast._persist.records import records_for
from rgdfast._persist.values import fields_of

FIXTURES = sorted(Path(__file__).parent.glob("format*/"))
PINNED = Path(__file__).with_name("fields.json")
RECORDS = records_for("streaming_pca")


@pytest.mark.parametrize("name", MODELS)
def test_a_model_comes_back_whole(name, tmp_path):
    model = MODELS[name]()
    model.save(tmp_path / "model")
    loaded = rf.load(tmp_path / "model")
    assert repr(loaded) == repr(model)
    assert vars(loaded).keys() == vars(model).keys()
    assert plain(attributes(loaded)) == plain(attributes(model))
    np.testing.assert_array_equal(scores(loaded), scores(pickle.loads(pickle.dumps(model))))
    np.testing.assert_allclose(scores(rf.load(tmp_path / "model")), scores(model), atol=1e-12)


@pytest.mark.parametrize(
    "path",
    [path for folder in FIXTURES for path in sorted(folder.iterdir()) if path.stem in MODELS],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_every_released_format_opens(path):
    with np.load(path.with_name("expected.npz")) as expected:
        np.testing.assert_allclose(scores(rf.load(path)), expected[path.stem], atol=1e-8)


def test_the_models_hold_every_record(tmp_path):
    text = ""
    for build in MODELS.values():
        build().save(tmp_path / "model.npz")
        with np.load(tmp_path / "model.npz") as archive:
            text += archive["description"].tobytes().decode()
    lacking = {name for name in RECORDS if f'{{"{name}": {{' not in text}
    assert not lacking


def test_a_stream_of_one_row(tmp_path):
    rf.StreamingPCA(1).partial_fit(ROWS[:1]).save(tmp_path / "one.npz")
    model = rf.load(tmp_path / "one.npz").partial_fit(ROWS[1:])
    np.testing.assert_allclose(model.components_, rf.PCA(1).fit(ROWS).components_)


def rewritten(path, change):
    with np.load(FIXTURES[0] / "pca.npz") as archive:
        arrays = dict(archive)
    change(arrays)
    np.savez(path, **arrays)
    return path


def described(**changes):
    def change(arrays):
        description = json.loads(arrays["description"].tobytes()) | changes
        arrays["description"] = np.frombuffer(json.dumps(description).encode(), "u1")

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays: arrays.update(rgdfast_format=99), "has format 99.*Upgrade"),
        (lambda arrays: arrays.pop("rgdfast_format"), "not a saved rgdfast model"),
        (lambda arrays: arrays.pop("mean"), "damaged"),
        (lambda arrays: arrays.update(mean=np.zeros(4)), "mean_ is not a float array"),
        (lambda arrays: arrays.update(mean=np.zeros(5, object)), "damaged.*allow_pickle"),
        (described(estimator="load"), "unknown estimator"),
        (described(attributes={"transform": 1}), "unknown attribute"),
    ],
)
def test_files_that_are_not_models(change, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        rf.load(rewritten(tmp_path / "model.npz", change))


@pytest.mark.parametrize("name", ["pca", "stream-history"])
def test_fuzzed_files_are_refused_or_unchanged(name, tmp_path):
    original, rng = (FIXTURES[0] / f"{name}.npz").read_bytes(), np.random.default_rng(0)
    expected, refusals = scores(rf.load(FIXTURES[0] / f"{name}.npz")), []
    for _ in range(300):
        content = bytearray(
            original if rng.random() < 0.8 else original[: rng.integers(1, len(original))]
        )
        content[rng.integers(len(content))] ^= int(rng.integers(1, 256))
        (tmp_path / "model.npz").write_bytes(content)
        try:
            model = rf.load(tmp_path / "model.npz")
        except ValueError as error:
            refusals.append("model.npz" in str(error))
        else:
            np.testing.assert_array_equal(scores(model), expected)
    assert len(refusals) > 200
    assert all(refusals)


def test_what_cannot_be_saved_or_loaded(tmp_path):
    with pytest.raises(ValueError, match="not fitted"):
        rf.PCA().save(tmp_path / "model.npz")
    model = rf.PCA(1, solver=rf.solvers.RGD(noise=np.zeros_like)).fit(ROWS)
    with pytest.raises(ValueError, match=r"Cannot save parameters\.solver\.noise"):
        model.save(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())
    (tmp_path / "model.npz").write_bytes(pickle.dumps(model))
    with pytest.raises(ValueError, match="not a saved model"):
        rf.load(tmp_path / "model.npz")


@pytest.mark.parametrize("name", MODELS)
def test_everything_that_a_fit_sets_is_saved(name):
    """If this fails, annotate the attribute in its class."""
    model = MODELS[name]()
    saved = model.as_saved()
    held = vars(model).keys() - saved.parameters.keys() - {"_started_with"}  # loading rebuilds it
    assert {name.strip("_") for name in held} == saved.attributes.keys()


def saved_fields():
    estimators = rf.PCA, rf.PrivatePCA, rf.StreamingPCA, rf.CCA, rf.StreamingCCA
    return {
        "format": FORMAT,
        "parameters": {kind._saved_as: " ".join(sorted(kind._defaults())) for kind in estimators},
        "attributes": {
            kind._saved_as: " ".join(sorted(name.strip("_") for name in kind._fitted_fields()))
            for kind in estimators
        },
        "records": {name: " ".join(sorted(fields_of(kind))) for name, kind in RECORDS.items()},
    }


def test_the_saved_format_is_pinned():
    """Add a new name to fields.json. To rename or drop a released one takes a migration too."""
    assert saved_fields() == json.loads(PINNED.read_text())


def test_what_a_file_lacks_gets_its_default_if_it_has_one():
    saved = rf.PCA(2, whiten=True, features=[0, 1]).fit(ROWS).as_saved()
    del saved.parameters["whiten"], saved.attributes["empty_columns"]
    loaded = rf.PCA.from_saved(saved)
    assert (loaded.whiten, loaded.empty_columns_) == (False, None)
    del saved.attributes["fill"]
    with pytest.raises(ValueError, match="fill_ is missing"):
        rf.PCA.from_saved(saved)


@pytest.mark.parametrize("path", sorted(FIXTURES[1].glob("[!e]*.npz")), ids=lambda path: path.stem)
def test_a_model_of_format_2_is_whole_when_saved_again(path, tmp_path):
    rf.load(path).save(tmp_path / "again.npz")
    with np.load(path.with_name("expected.npz")) as expected:
        found = scores(rf.load(tmp_path / "again.npz"))
        np.testing.assert_allclose(found, expected[path.stem], atol=1e-8)


def test_format_2_gets_its_stages_from_its_parameters(tmp_path):
    X = np.abs(ROWS)
    model = rf.PCA(2, normalize=9, log1p=True, features=[0, 2, 3], scale=True, clip=1).fit(X)
    model.save(tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as archive:
        arrays = {key: array for key, array in archive.items() if not key.startswith("stages")}
    attributes = json.loads(arrays["description"].tobytes())["attributes"]
    del attributes["stages"], attributes["empty_columns"]
    described(attributes=attributes)(arrays)
    np.savez(tmp_path / "older.npz", **arrays | {"rgdfast_format": 2})
    np.testing.assert_allclose(rf.load(tmp_path / "older.npz").transform(X), model.transform(X))


def test_a_subclass_is_saved_as_ours(tmp_path):
    class Tagged(rf.PCA):
        tag_: str

        def __init__(self, tag=""):
            super().__init__(2)
            self.tag = self.tag_ = tag

    Tagged("a").fit(ROWS).save(tmp_path / "model.npz")
    assert repr(rf.load(tmp_path / "model.npz")) == "PCA(n_components=2)"


def test_one_long_name_does_not_widen_the_others(tmp_path):
    names = ["é\0" * 5000, *(f"rs{index}" for index in range(999))]
    rf.PCA(1).fit(pd.DataFrame(ROWS.reshape(6, 1000), columns=names)).save(tmp_path / "model.npz")
    assert (tmp_path / "model.npz").stat().st_size < 150_000
    assert rf.load(tmp_path / "model.npz").feature_names_in_.tolist() == names
    with np.load(tmp_path / "model.npz") as saved:
        assert json.loads(saved["feature_names_in"].tobytes()) == names


@pytest.mark.filterwarnings("ignore::rgdfast.ConvergenceWarning")
@pytest.mark.parametrize("name", older_streams.STREAMS)
def test_older_streams_go_on_as_they_would_have(name, tmp_path):
    rf.load(older_streams.FOLDER / f"{name}.npz").save(tmp_path / "again.npz")
    for path in older_streams.FOLDER / f"{name}.npz", tmp_path / "again.npz":
        model = rf.load(path)
        with np.load(older_streams.FOLDER / "expected.npz") as expected:
            found = older_streams.scores(name, model)
            np.testing.assert_allclose(found, expected[name], atol=model.report_.tol)
            assert model.report_.solver == expected[f"{name} solver"]


def test_an_older_stream_of_one_row():
    model = rf.load(older_streams.FOLDER / "one-row.npz").partial_fit(older_streams.ROWS[1:])
    np.testing.assert_allclose(model.components_, rf.PCA(1).fit(older_streams.ROWS).components_)


@pytest.mark.parametrize("name", ["auto-history", "auto-quotient"])
def test_an_older_stream_that_turned_approximate_unasked_warns(name):
    model = older_streams.feed(name, rf.load(older_streams.FOLDER / f"{name}.npz"), 307, 700)
    with pytest.warns(rf.ConvergenceWarning, match="Call fit to start afresh"):
        assert not model.report_.converged


@pytest.mark.parametrize(
    "fit",
    [
        lambda X: rf.PCA(1).fit("data.npz"),
        lambda X: rf.CCA(1).fit(X, "data.npz"),
        lambda X: rf.CCA(1).fit(X[:, :1], X[:, 1:], confounds="data.npz"),
        lambda X: rf.StreamingPCA(1).fit("data.npz"),
        lambda X: rf.StreamingPCA(1).partial_fit(X).partial_fit("data.npz"),
        lambda X: rf.StreamingCCA(1).partial_fit(X, X[::-1]).partial_fit(X, "data.npz"),
    ],
)
def test_a_model_is_not_saved_over_its_input(fit, tmp_path, monkeypatch):
    X, data = np.random.default_rng(0).random((2, 40, 3))
    np.savez(tmp_path / "data.npz", data=data)
    monkeypatch.chdir(tmp_path)
    model = fit(X)
    monkeypatch.chdir(tmp_path.parent)
    with pytest.raises(ValueError, match="is an input"):
        model.save(tmp_path / "data.npz")
    assert np.array_equal(np.load(tmp_path / "data.npz")["data"], data)


def test_a_model_loads_from_the_home_folder_that_it_was_saved_to(tmp_path, monkeypatch):
    for home in "HOME", "USERPROFILE":
        monkeypatch.setenv(home, str(tmp_path))
    rf.PCA(1).fit(np.eye(3)).save("~/model.npz")
    assert rf.load("~/model.npz").n_features_in_ == 3
