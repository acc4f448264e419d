onnxcl_library(ir DEPS onnxcl_base)
