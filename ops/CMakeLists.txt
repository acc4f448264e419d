add_subdirectory(reference)
onnxcl_library(ops FOLDERS codegen cl DEPS onnxcl_planner onnxcl_kernels onnxcl_cl)
