onnxcl_library(passes DEPS onnxcl_ir)
