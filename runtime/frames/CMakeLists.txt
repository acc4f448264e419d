onnxcl_library(frames DEPS onnxcl_executor)
