onnxcl_library(api DEPS onnxcl_frontend onnxcl_tuning)
