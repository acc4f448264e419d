onnxcl_library(api DEPS onnxcl_interpreter onnxcl_tuning)
