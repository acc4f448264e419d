onnxcl_library(executor DEPS onnxcl_planner onnxcl_cl onnxcl_kernels)
set_property(SOURCE chain_program.cc APPEND PROPERTY INCLUDE_DIRECTORIES
  $<TARGET_PROPERTY:onnxcl_re2,INTERFACE_INCLUDE_DIRECTORIES>)
