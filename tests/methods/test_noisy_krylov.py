"""Noisy steps find the top k, and the exact pass that follows them tells the truth."""

import numpy as np
import pytest
from genotypes import genotypes, write_bed

import rgdfast as rf
from rgdfast._operators.covariance import DataOperator
from rgdfast._operators.noisy import NoisyOperator
from rgdfast._problems.pca import plan
from rgdfast._problems.pca.routes import BlockKrylov, NoisyKrylov

ROWS, COLUMNS = 700, 400


@pytest.fixture(autouse=True)
def only_noisy_steps(monkeypatch):
    monkeypatch.setattr(plan, "plan", lambda *_: [NoisyKrylov()])


def with_spectrum(values, rows=ROWS, columns=COLUMNS):
    rng = np.random.default_rng(0)
    left = rng.standard_normal((rows, len(values)))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    right = np.linalg.qr(rng.standard_normal((columns, len(values))))[0]
    return (left * np.sqrt(values)) @ right.T


def assert_top(model, Z):
    """Against an SVD in float64, with the reported residuals no smaller than the true ones."""
    values = np.linalg.svd(Z, compute_uv=False)[: model.n_components_] ** 2 / (len(Z) - 1)
    V = model.components_.T.astype(float)
    residuals = np.linalg.norm(Z.T @ (Z @ V) / (len(Z) - 1) - V * values, axis=0) / values
    residuals -= 4 * np.finfo("f4").eps * values[0] / values  # what storing V in float32 adds
    assert model.report_.converged
    np.testing.assert_allclose(model.explained_variance_, values, rtol=1e-4)
    assert (residuals <= np.minimum(model.report_.residuals + 1e-5, 1.1e-4)).all()


def spikes():
    """Each row's peak sets its step, which is then far too coarse for the rest of it."""
    X = with_spectrum(1 / np.arange(1, 300))
    X[:, 7] = 40 * np.sign(X[:, 7])
    return X


DENSE = {
    "flat": lambda: np.random.default_rng(0).standard_normal((ROWS, COLUMNS)) + 50,
    "wide": lambda: with_spectrum(1 / np.arange(1, 300), COLUMNS, ROWS),
    "more copies than the block": lambda: with_spectrum(np.r_[[2] * 7, 1 / np.arange(1, 200)]),
    "a cluster about the last": lambda: with_spectrum(np.r_[9:1:-1, 1 - np.arange(30) * 1e-4]),
    "steep": lambda: with_spectrum(0.3 ** np.arange(40)),
    "few distinct values": lambda: np.sign(with_spectrum(1 / np.arange(1, 300))) / 3,
    "spikes": spikes,
}


@pytest.mark.parametrize("kind", DENSE)
def test_dense_rows(kind):
    X = DENSE[kind]().astype("f4")
    assert_top(rf.PCA(10).fit(X), X - X.mean(axis=0, dtype=float))


@pytest.mark.parametrize("missing", [0, 0.02, 0.6])
@pytest.mark.parametrize("shape", [(700, 1500), (1500, 700)])
@pytest.mark.usefixtures("each_instruction_set")
def test_calls(shape, missing, tmp_path):
    calls = genotypes(*shape, missing=missing)
    model = rf.PCA(6, scale="binomial").fit(write_bed(tmp_path / "cohort.bed", calls))
    mean = np.nanmean(calls, axis=0)
    assert_top(model, np.nan_to_num((calls - mean) / np.sqrt(mean * (1 - mean / 2))))


def test_the_verdict_does_not_rest_on_the_noisy_products(monkeypatch):
    gains, true = np.random.default_rng(0).normal(1, 0.01, (COLUMNS, 1)), NoisyOperator.apply

    def skewed(self, block):
        return (gains * true(self, (gains * block).astype("f4"))).astype("f4")

    monkeypatch.setattr(NoisyOperator, "apply", skewed)
    X = with_spectrum(1 / np.arange(1, 300)).astype("f4")
    assert_top(rf.PCA(10).fit(X), X - X.mean(axis=0, dtype=float))


def test_crowded_values_are_resolved_without_wide_exact_steps(monkeypatch):
    widths, true = [], DataOperator.apply

    def counted(self, block):
        widths.append(block.shape[1])
        return true(self, block)

    monkeypatch.setattr(DataOperator, "apply", counted)
    X = with_spectrum(np.r_[2 - np.arange(6) * 3e-4, 1.9 - np.arange(300) / 200]).astype("f4")
    assert_top(rf.PCA(8).fit(X), X - X.mean(axis=0, dtype=float))
    assert 0 < len(widths) <= 2


def test_what_exact_steps_found_saves_noisy_ones(monkeypatch):
    X = with_spectrum(np.arange(1, 400) ** -0.3).astype("f4")
    alone = rf.PCA(4).fit(X).report_.passes
    monkeypatch.setattr(plan, "plan", lambda *_: [BlockKrylov(patience=2), NoisyKrylov()])
    report = rf.PCA(4).fit(X).report_
    residuals = [step.residual for step in report.history]
    first_steps = next(i for i in range(2, len(residuals)) if residuals[i] > residuals[i - 1])
    assert report.converged
    assert report.passes - report.history[first_steps - 1].passes < alone
