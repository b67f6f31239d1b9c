"""`pca`, to call in place of `scanpy.pp.pca`. scanpy itself is not imported."""

from typing import Any

import numpy as np

from rgdfast._api.model import Scoring
from rgdfast._api.pca import PCA
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.table import Table
from rgdfast._io.opening import open_table
from rgdfast._io.request import open_data
from rgdfast._io.selecting import positions
from rgdfast._prepare.options import Options
from rgdfast._prepare.standardised import Standardised
from rgdfast._runtime.context import Context

__all__ = ["pca"]

DEFAULT_COMPONENTS = 50
HIGHLY_VARIABLE = "highly_variable"


def pca(
    adata: Any,
    n_comps: int | None = None,
    *,
    layer: str | None = None,
    zero_center: bool = True,
    svd_solver: str | None = None,
    chunked: bool = False,
    chunk_size: int | None = None,
    random_state: Any = 0,
    return_info: bool = False,
    mask_var: Any = ...,
    use_highly_variable: bool | None = None,
    dtype: Any = "float32",
    key_added: str | None = None,
    copy: bool = False,
    **options: Any,
) -> Any:
    """Fills ``obsm["X_pca"]``, ``varm["PCs"]`` and ``uns["pca"]``, as `scanpy.pp.pca` does.

    Parameters
    ----------
    adata : AnnData, in memory, backed or of Dask chunks; or a matrix
        For a matrix, the scores are returned.
    n_comps : int, optional
        By default 50, or one less than the number of cells or genes if that is smaller.
    layer : str, optional
        The layer to use in place of X.
    zero_center : bool
        False gives a truncated SVD, whose variances are those of its scores.
    svd_solver, chunked, chunk_size
        Ignored: every solver here is accurate, and data on disk is always read in blocks.
    return_info : bool
        For a matrix, whether to return the components, variance ratios and variances too.
    mask_var : a mask, the name of a true/false column of var, or None
        The genes to use. By default, var["highly_variable"] if that exists.
    use_highly_variable : bool, optional
        scanpy's older way to say mask_var="highly_variable" or None.
    dtype : dtype
        Of the scores.
    key_added : str, optional
        One key to use in obsm, varm and uns.
    copy : bool
        Whether to return a changed copy, and leave `adata` alone.
    random_state, **options
        For `rgdfast.PCA`. With normalize, log1p, scale and clip, X may hold raw counts, and stays
        as it is.
    """
    is_anndata = hasattr(adata, "varm")
    if layer is not None and not is_anndata:
        raise ValueError("layer needs an AnnData, not a matrix.")
    mask_var = _mask_for(adata, mask_var, use_highly_variable)
    model = PCA(center=zero_center, features=mask_var, random_state=random_state, **options)
    with Context(model.n_threads, model.memory, model.progress) as context:
        data = adata if layer is None else open_data(adata, key=f"layers/{layer}")
        table = open_table(data, context)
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

    parameters = {
        "zero_center": zero_center,
        "use_highly_variable": isinstance(mask_var, str) and mask_var == HIGHLY_VARIABLE,
        "mask_var": mask_var,
    }
    if layer is not None:
        parameters["layer"] = layer
    result = adata.copy() if copy else adata
    result.obsm[key_added or "X_pca"] = scores
    result.varm[key_added or "PCs"] = model.components_.T
    summary = {"params": parameters, "variance": variances, "variance_ratio": ratios}
    result.uns[key_added or "pca"] = summary
    return result if copy else None


def _mask_for(adata: Any, mask_var: Any, use_highly_variable: bool | None) -> str | Array | None:
    """In a form that AnnData can write."""
    if use_highly_variable is not None:
        if mask_var is not ...:
            raise ValueError("Give mask_var or use_highly_variable, not both.")
        mask_var = HIGHLY_VARIABLE if use_highly_variable else None
    columns = adata.var.columns if hasattr(adata, "varm") else ()
    if mask_var is ...:
        return HIGHLY_VARIABLE if HIGHLY_VARIABLE in columns else None
    if isinstance(mask_var, str) and mask_var not in columns:
        raise ValueError(f"mask_var={mask_var!r} is not a column of var.")
    return mask_var if mask_var is None or isinstance(mask_var, str) else np.asarray(mask_var)


def _default_count(table: Table, mask_var: Any) -> int:
    genes = np.arange(table.shape[1])[positions(table, 1, mask_var, "mask_var")]
    return max(1, min(DEFAULT_COMPONENTS, table.shape[0] - 1, len(genes) - 1))


def _total_variance(fitted: Scoring) -> float:
    """About the means, which an uncentred fit does not report. It takes a pass."""
    options = Options(missing=fitted.projection.missing)
    columns = Standardised(fitted.table, options, FLOAT64, fitted.context).measure()
    return float(np.square(columns.deviation / fitted.projection.scaling.scale).sum())
