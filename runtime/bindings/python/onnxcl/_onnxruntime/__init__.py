"""The part of onnxruntime's Python interface that inference programs use."""
