"""Importing this lets skl2onnx export the drop-ins, which it looks up by their exact class."""

from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx.operator_converters.decomposition import convert_truncated_svd
from skl2onnx.shape_calculators.svd import calculate_sklearn_truncated_svd_output_shapes

from rgdfast.decomposition import PCA, IncrementalPCA, TruncatedSVD

for _drop_in in PCA, IncrementalPCA, TruncatedSVD:
    update_registered_converter(
        _drop_in,
        get_model_alias(
            _drop_in.__base__
        ),  # its namesake's, by which the converter tells them apart
        calculate_sklearn_truncated_svd_output_shapes,
        convert_truncated_svd,
    )
