"""Fitted models as ONNX graphs. Only `export.py` can be imported without the `onnx` package."""
