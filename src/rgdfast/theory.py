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

__all__ = [
    "corollary5_schedule",
    "failure_bound",
    "good_start_probability",
    "potential",
    "potential_bound",
    "step_bound",
    "tangent_bound",
]
