"""What a saved estimator holds. To save a new parameter or attribute, add its line here.

A file that lacks a parameter gets the constructor's default, and one that lacks an attribute gets
the default beside it. So adding a field needs no new format; renaming or redefining one does.
"""

from typing import Any, NamedTuple

REQUIRED = object()  # in place of a default: a file without the attribute is damaged
UNSET = object()  # and: the model goes without it


class Fields(NamedTuple):
    """In the file, an attribute's name loses its outer underscores."""

    parameters: tuple[str, ...]
    attributes: dict[str, Any]


COMMON_PARAMETERS = ("n_components", "n_threads", "memory", "random_state")
SOLVER_PARAMETERS = ("missing", "solver", "tol", "max_passes", "progress")
TRANSFORM_PARAMETERS = ("normalize", "log1p", "features")

# Known from the first rows on.
INPUT = {
    "n_features_in_": REQUIRED,
    "feature_names_in_": UNSET,
    "missing_marks_in_": UNSET,
    "_sklearn_output_config": UNSET,
}
TARGETS = {
    "n_targets_in_": REQUIRED,
    "target_names_in_": UNSET,
    "target_marks_in_": UNSET,
}
STREAM = {
    "n_samples_seen_": REQUIRED,
    "_stream": REQUIRED,
    "_is_narrow": REQUIRED,
    "_solved": (),
}

# Found by solving.
COMPONENTS = {
    "components_": REQUIRED,
    "explained_variance_": REQUIRED,
    "explained_variance_ratio_": REQUIRED,
    "singular_values_": REQUIRED,
    "noise_variance_": REQUIRED,
    "mean_": REQUIRED,
    "scale_": REQUIRED,
    "fill_": REQUIRED,
    "features_": UNSET,
    "clip_bounds_": UNSET,
    "n_components_": REQUIRED,
    "n_samples_": REQUIRED,
    "rank_": REQUIRED,
    "report_": REQUIRED,
}
PAIRS = {
    "correlations_": REQUIRED,
    "all_correlations_": REQUIRED,
    "x_weights_": REQUIRED,
    "y_weights_": REQUIRED,
    "x_loadings_": REQUIRED,
    "y_loadings_": REQUIRED,
    "x_mean_": REQUIRED,
    "y_mean_": REQUIRED,
    "x_scale_": REQUIRED,
    "y_scale_": REQUIRED,
    "direction_": REQUIRED,
    "ranks_": REQUIRED,
    "total_weight_": REQUIRED,
    "n_components_": REQUIRED,
    "n_samples_": REQUIRED,
    "report_": REQUIRED,
    "confound_mean_": UNSET,
    "confound_names_in_": UNSET,
    "confound_marks_in_": UNSET,
    "confound_rank_": UNSET,
    "x_confound_effects_": UNSET,
    "y_confound_effects_": UNSET,
}


def _once_solved(results: dict[str, Any]) -> dict[str, Any]:
    """A stream with too few rows is saved without its results."""
    return {name: UNSET if default is REQUIRED else default for name, default in results.items()}


ESTIMATORS = {
    "pca": Fields(
        (
            *COMMON_PARAMETERS,
            *SOLVER_PARAMETERS,
            "center",
            "scale",
            "whiten",
            *TRANSFORM_PARAMETERS,
            "clip",
        ),
        INPUT | COMPONENTS,
    ),
    "private_pca": Fields(
        (
            *COMMON_PARAMETERS,
            "epsilon",
            "delta",
            "row_norm",
            "center",
            "whiten",
            "mechanism",
        ),
        INPUT | COMPONENTS | {"privacy_": REQUIRED},
    ),
    "streaming_pca": Fields(
        (
            *COMMON_PARAMETERS,
            "center",
            "scale",
            "whiten",
            "solver",
            "forget",
            *TRANSFORM_PARAMETERS,
        ),
        INPUT | STREAM | _once_solved(COMPONENTS),
    ),
    "cca": Fields(
        (
            *COMMON_PARAMETERS,
            *SOLVER_PARAMETERS,
            "ridge",
            "scale",
        ),
        INPUT | TARGETS | PAIRS,
    ),
    "streaming_cca": Fields(
        (
            *COMMON_PARAMETERS,
            "solver",
            "ridge",
            "scale",
            "forget",
        ),
        INPUT | TARGETS | STREAM | _once_solved(PAIRS),
    ),
}
