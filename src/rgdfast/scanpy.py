"""`pca`, to call in place of `scanpy.pp.pca`. scanpy itself is not imported."""

from typing import Any

import numpy as np

from rgdfast._api.model import Scoring
from rgdfast._api.pca import PCA
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.table import Table
from rgdfast._io.cells.slots import PcaResult, destinations, scanpy_setting, source_slot
from rgdfast._io.opening import open_table
from rgdfast._io.request import open_data
from rgdfast._io.selecting import positions
from rgdfast._prepare.options import Options
from rgdfast._prepare.stage import Stage
from rgdfast._prepare.standardised import Standardised
from rgdfast._runtime.context import Context

__all__ = ["pca"]

DEFAULT_COMPONENTS = 50
HIGHLY_VARIABLE = "highly_variable"


def pca(
    data: Any,
    n_comps: int | None = None,
    *,
    use: Any = None,
    layer: str | None = None,
    obsm: str | None = None,
    zero_center: bool | None = True,
    svd_solver: str | None = None,
    chunked: bool = False,
    chunk_size: int | None = None,
    random_state: Any = 0,
    rng: Any = None,
    return_info: bool = False,
    mask_var: Any = ...,
    mask: Any = ...,
    use_highly_variable: bool | None = None,
    dtype: Any = "float32",
    out: Any = False,
    key_added: str | None = None,
    copy: bool = False,
    **options: Any,
) -> Any:
    """Fills ``obsm["X_pca"]``, ``varm["PCs"]`` and ``uns["pca"]``, as `scanpy.pp.pca` does.

    Parameters
    ----------
    data : AnnData, in memory, backed or of Dask chunks; or a matrix
        For a matrix, the scores are returned.
    n_comps : int, optional
        By default ``scanpy.settings.N_PCS``, which is 50, or one less than the number of cells or
        genes if that is smaller.
    use : an accessor such as ``A.layers["counts"]``, or its name, "layers.counts"
        The matrix to use in place of X. The loadings of one in obsm go to uns, as "components".
    layer, obsm : str, optional
        scanpy's older ways to say `use`.
    zero_center : bool
        False or None gives a truncated SVD, whose variances are those of its scores.
    svd_solver, chunked, chunk_size
        Ignored: every solver here is accurate, and data on disk is always read in blocks.
    return_info : bool
        For a matrix, whether to return the components, variance ratios and variances too.
    mask_var, mask : a mask, a true/false column of var or its name, a rule, or None
        The genes to use. By default, var["highly_variable"] if that exists.
    use_highly_variable : bool, optional
        scanpy's older way to say mask_var="highly_variable" or None.
    dtype : dtype
        Of the scores.
    out : an accessor into obsm or its name, a dict of them, or bool
        Where the scores go; varm and uns take the same key. A dict names the "embedding" and
        perhaps the "loadings". With True, those two are returned and nothing is written.
    key_added : str, optional
        One key to use in obsm, varm and uns.
    copy : bool
        Whether to return a changed copy, and leave `data` alone.
    random_state, rng, **options
        For `rgdfast.PCA`. With normalize, log1p, scale and clip, X may hold raw counts, and stays
        as it is. uns records those steps, with each gene's "mean", "scale" and "clip_bounds".
    """
    is_anndata = hasattr(data, "varm")
    slot, key = source_slot(use, layer, obsm)
    if not is_anndata and (key is not None or out is not False):
        raise ValueError("use, layer, obsm and out need an AnnData, not a matrix.")
    layer, obsm = (None, key) if slot == "obsm" else (key, None)
    places = destinations(out, key_added, of_genes=obsm is None)
    mask_var = _mask_for(
        data, obsm, use_highly_variable, mask_var, mask, options.pop("features", ...)
    )
    random_state = random_state if rng is None else rng
    model = PCA(center=bool(zero_center), features=mask_var, random_state=random_state, **options)
    with Context(model.n_threads, model.memory, model.progress) as context:
        source = data if key is None else open_data(data, key=f"{slot}/{key}")
        table = open_table(source, context, thinned=mask_var is not None)
        model.n_components = _default_count(table, mask_var) if n_comps is None else n_comps
        fitted = model.fit_table(table, context)
        scores = fitted.projection.scores(fitted.table, context)
        variances, ratios = model.explained_variance_, model.explained_variance_ratio_
        if not zero_center:
            variances = np.asarray(scores.var(axis=0, dtype=FLOAT64))
            ratios = variances / _total_variance(fitted)
    scores = scores.astype(dtype, copy=False)
    if not is_anndata:
        return (scores, model.components_, ratios, variances) if return_info else scores
    if out is True:
        return PcaResult(scores, model.components_.T)

    if isinstance(mask_var, Stage):
        mask_var = np.isin(np.arange(model.n_features_in_), model.features_)  # type: ignore[arg-type]
    given = {"layer": layer, "obsm": obsm} | _steps(model)
    parameters = {
        "zero_center": zero_center,
        "use_highly_variable": isinstance(mask_var, str) and mask_var == HIGHLY_VARIABLE,
        "mask_var": mask_var,
    } | {name: value for name, value in given.items() if value}
    summary = {"params": parameters, "variance": variances, "variance_ratio": ratios}
    if any(_steps(model).values()):
        summary |= {"mean": model.mean_, "scale": model.scale_}
    if model.clip_bounds_ is not None:
        summary["clip_bounds"] = model.clip_bounds_
    result = data.copy() if copy else data
    if obsm is not None:
        summary["components"] = model.components_.T
    if places.varm is not None:
        result.varm[places.varm] = model.components_.T
    result.obsm[places.obsm], result.uns[places.uns] = scores, summary
    return result if copy else None


def _mask_for(
    data: Any, obsm: str | None, use_highly_variable: bool | None, *masks: Any
) -> str | Array | Stage | None:
    """A rule, or a form that AnnData can write. The masks that were not given are `...`."""
    given = [mask for mask in masks if mask is not ...]
    if use_highly_variable is not None:
        given.append(HIGHLY_VARIABLE if use_highly_variable else None)
    if len(given) > 1:
        raise ValueError("Give only one of mask_var, mask, features and use_highly_variable.")
    columns = data.var.columns if hasattr(data, "varm") and obsm is None else ()
    if not given:
        return HIGHLY_VARIABLE if HIGHLY_VARIABLE in columns else None
    (mask,) = given
    if hasattr(mask, "acc"):  # as A.var["name"]
        return np.asarray(data[mask])
    if isinstance(mask, str) and mask not in columns:
        raise ValueError(f"mask_var={mask!r} is not a column of var.")
    return mask if mask is None or isinstance(mask, str | int | Stage) else np.asarray(mask)  # type: ignore[return-value]


def _default_count(table: Table, mask_var: Any) -> int:
    if isinstance(mask_var, Stage):
        genes = min(table.shape[1], getattr(mask_var, "n", table.shape[1]))
    else:
        genes = len(np.arange(table.shape[1])[positions(table, 1, mask_var, "mask_var")])
    wanted: int = scanpy_setting("N_PCS", DEFAULT_COMPONENTS)
    return max(1, min(wanted, table.shape[0] - 1, genes - 1))


def _steps(model: PCA) -> dict[str, Any]:
    """What lies between X and the loadings, as arguments that would take the same steps."""
    return {
        "normalize": model.target_sum_ or model.normalize,
        "log1p": model.log1p,
        "scale": model.scale,
        "clip": model.clip,
        "whiten": model.whiten,
    }


def _total_variance(fitted: Scoring) -> float:
    """About the means, which an uncentred fit does not report. It takes a pass."""
    options = Options(missing=fitted.projection.missing)
    columns = Standardised(fitted.table, options, FLOAT64, fitted.context).measure()
    return float(np.square(columns.deviation / fitted.projection.scaling.scale).sum())
