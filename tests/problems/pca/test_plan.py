"""The planner's choices, on a processor with 8-bit and 16-bit dot products."""

import math

import numpy as np
import pytest

from rgdfast import _core
from rgdfast._checks import FLOAT32, FLOAT64
from rgdfast._data.table import Access
from rgdfast._problems.pca.plan import Job, for_a_share, plan, prefers_dense_blocks
from rgdfast._problems.pca.routes import BlockKrylov, CorrectedGram, ExactGram, NoisyKrylov


@pytest.fixture(autouse=True)
def dot_products(monkeypatch):
    monkeypatch.setattr(_core, "speedup", {"floats": 1, "shorts": 2, "bytes": 4, "integers": 4}.get)
    monkeypatch.setattr(_core, "coarseness", {"shorts": 1, "bytes": 60}.get)
    monkeypatch.setattr(_core, "multiplies_directly", lambda calls: True)


def job(rows, columns, k, stored=None, precision=FLOAT32, **rest):
    access = Access(stored, 0, is_sparse=True) if stored else Access(rows * columns)
    tol = 1e-4 if precision == FLOAT32 else 1e-8
    return Job((rows, columns), access, int(columns > rows), precision, k, tol, **rest)


@pytest.mark.parametrize(
    ("given", "first"),
    [
        (job(150, 4, 2), ExactGram),
        (job(250_000, 768, 10), CorrectedGram),
        (job(250_000, 768, 10, precision=FLOAT64), CorrectedGram),
        (job(250_000, 768, 10, spare_passes=1), ExactGram),
        (job(70_000, 784, 50, is_eight_bit=True), ExactGram),
        (job(5000, 768, 768), ExactGram),
        (job(19_000, 6000, 10), BlockKrylov),
        (job(2500, 100_000, 2), BlockKrylov),
        (job(100_000, 8000, 50, stored=37_000_000), BlockKrylov),
    ],
)
def test_the_first_route_and_the_last(given, first):
    routes = plan(given)
    assert type(routes[0]) is first
    assert type(routes[-1]) is ExactGram


def test_krylov_is_not_dropped_on_a_plateau_that_it_can_afford_to_cross():
    patience = plan(job(19_000, 6000, 20))[0].patience
    assert not any(patience.has_run_out(step, math.inf) for step in range(int(patience.slowest)))
    assert patience.has_run_out(1000, math.inf)


def test_krylov_gives_way_early_where_a_flat_spectrum_would_cost_more_than_a_gram_matrix():
    patience = plan(job(200_000, 2000, 2, precision=FLOAT64))[0].patience
    assert patience.has_run_out(math.ceil(patience.trial), math.inf)
    assert not patience.has_run_out(math.ceil(patience.trial), 2)


@pytest.mark.parametrize(("power", "kind"), [(-1, BlockKrylov), (-0.1, NoisyKrylov)])
def test_a_sample_that_levels_off_tips_a_close_choice_to_noisy_steps(power, kind):
    sampled = 0.05 * np.arange(1.0, 29) ** power
    assert type(plan(job(19_000, 6000, 20, has_noisy_form=True), sampled)[0]) is kind


def test_dense_rows_are_copied_only_for_many_steps_and_within_the_memory():
    few = job(19_000, 6000, 5, has_noisy_form=True)
    assert [type(route) for route in plan(few)[:2]] == [BlockKrylov, NoisyKrylov]
    for limited in few._replace(memory=5e8), few._replace(spare_passes=40):
        assert NoisyKrylov not in map(type, plan(limited))


def test_a_gram_matrix_that_does_not_fit_is_not_planned():
    assert plan(job(19_000, 6000, 10, memory=1e8)) == [BlockKrylov()]
    assert plan(job(10**6, 40_000, 10)) == [BlockKrylov()]


def test_very_tall_rows_are_sampled_where_a_stride_is_cheap():
    routes = plan(job(10**6, 768, 8, takes_stride=True))
    assert routes[0].stride > 10
    assert routes[1:] == [CorrectedGram(8), ExactGram()]
    assert plan(job(10**6, 768, 8))[0] == CorrectedGram(8)
    assert plan(job(10**6, 768, 10, takes_stride=True))[0] == CorrectedGram(8)  # few spare pairs
    assert plan(job(50_000, 768, 10, takes_stride=True))[0] == CorrectedGram(8)


@pytest.mark.parametrize("shape", [(2500, 100_000), (100_000, 20_000)])
@pytest.mark.parametrize("k", [10, 40])
def test_genotypes_take_noisy_steps(shape, k):
    calls = job(*shape, k, has_noisy_form=True)._replace(
        access=Access(math.prod(shape), 1, is_packed=True)
    )
    assert type(plan(calls)[0]) is NoisyKrylov


def test_wide_embeddings_take_16_bits_and_no_correction():
    assert plan(job(50_000, 4096, 256))[0] == CorrectedGram(16)


def test_a_share_takes_16_bits_only_where_a_sample_shows_a_heavy_tail():
    tall, flat, steep = job(250_000, 768, 16), np.full(16, 0.03), 0.5 ** np.arange(1, 17)
    assert for_a_share(tall, flat, 0.9) == ExactGram("shorts", 0.9)
    assert for_a_share(tall, steep, 0.9) == for_a_share(tall, None, 0.9) == ExactGram(share=0.9)


def test_a_steep_sample_rules_out_float32():
    assert plan(job(500_000, 200, 60), 0.5 ** np.arange(1, 69))[0] == ExactGram("float64")


def test_only_full_sparse_tables_are_expanded():
    assert prefers_dense_blocks((50_000, 300), Access(5_000_000, 0, True), 100)
    assert not prefers_dense_blocks((50_000, 3000), Access(500_000, 0, True), 10)
