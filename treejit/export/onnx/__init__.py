"""A model as an ONNX graph around the `TreeEnsemble` operator, in float64."""

from treejit.export.onnx.outputs import to_onnx

__all__ = ["to_onnx"]
