onnxcl_library(executor DEPS onnxcl_planner onnxcl_cl)
