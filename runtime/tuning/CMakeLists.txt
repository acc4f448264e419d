onnxcl_library(tuning DEPS onnxcl_compiler)
