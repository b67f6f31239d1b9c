"""The papers' bounds and schedules, as functions."""

from rgdfast._theory.irsrg import (
    corollary5_schedule,
    corollary5_schedule_2d,
    failure_bound,
    failure_bound_2d,
)
from rgdfast._theory.noisy_rgd import (
    good_start_probability,
    potential,
    potential_bound,
    step_bound,
    tangent_bound,
)
from rgdfast._theory.quotient import (
    lipschitz_constants,
    local_lipschitz_constants,
    manifold_gradient,
    manifold_hessian,
    strict_saddle_constants,
    strict_saddle_curvature,
)
from rgdfast._theory.ssgd import (
    asymptotic_covariance,
    cca_tail,
    escape_time_bound,
    finite_sample_bound,
)

__all__ = [
    "asymptotic_covariance",
    "cca_tail",
    "corollary5_schedule",
    "corollary5_schedule_2d",
    "escape_time_bound",
    "failure_bound",
    "failure_bound_2d",
    "finite_sample_bound",
    "good_start_probability",
    "lipschitz_constants",
    "local_lipschitz_constants",
    "manifold_gradient",
    "manifold_hessian",
    "potential",
    "potential_bound",
    "step_bound",
    "strict_saddle_constants",
    "strict_saddle_curvature",
    "tangent_bound",
]
