onnxcl_library(selftest DEPS onnxcl_compiler)
