"""install_as_onnxruntime() puts this folder on the module path."""
