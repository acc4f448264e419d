"""install_as_onnxruntime() puts this folder on the module path.

The version is in an egg-info file, as the wheel's builder drops every dist-info folder.
"""
