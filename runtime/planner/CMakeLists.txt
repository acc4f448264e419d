onnxcl_library(planner DEPS onnxcl_ir)
