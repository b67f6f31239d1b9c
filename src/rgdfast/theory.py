"""The papers' bounds and schedules, as functions."""

from rgdfast._theory.noisy_rgd import (
    corollary5_schedule,
    failure_bound,
    good_start_probability,
    potential,
    potential_bound,
    step_bound,
    tangent_bound,
)
from rgdfast._theory.ssgd import (
    asymptotic_covariance,
    lipschitz_constants,
    manifold_gradient,
    manifold_hessian,
    strict_saddle_curvature,
)

__all__ = [
    "asymptotic_covariance",
    "corollary5_schedule",
    "failure_bound",
    "good_start_probability",
    "lipschitz_constants",
    "manifold_gradient",
    "manifold_hessian",
    "potential",
    "potential_bound",
    "step_bound",
    "strict_saddle_curvature",
    "tangent_bound",
]
