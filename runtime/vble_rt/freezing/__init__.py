"""One whole restoration, for one shape and one problem, as an ONNX file of standard operators."""
