cmake_minimum_required(VERSION 3.22)
project(onnxcl VERSION 0.1.0 LANGUAGES C CXX DESCRIPTION "ONNX models on any OpenCL device")

option(ONNXCL_BUILD_TOOLS "Build onnx-run" ${PROJECT_IS_TOP_LEVEL})
option(ONNXCL_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ONNXCL_INSTALL "Add the install and package rules" ${PROJECT_IS_TOP_LEVEL})
option(ONNXCL_WERROR "Treat warnings as errors" OFF)

include(cmake/targets.cmake)
include(cmake/dependencies.cmake)

# Each layer depends only on those before it.
foreach(layer runtime/base runtime/ir runtime/passes cl_kernels runtime/cl runtime/planner
              runtime/executor runtime/frames ops runtime/compiler runtime/selftest runtime/tuning
              frontend runtime/interpreter runtime/api runtime/bindings)
  add_subdirectory(${layer})
endforeach()
# These work while a model loads or compiles, and seldom in a run.
foreach(layer schema frontend ir passes ops compiler selftest tuning)
  onnxcl_favour_size(onnxcl_${layer})
endforeach()
if(ONNXCL_BUILD_TOOLS)
  add_subdirectory(tools)
endif()
if(ONNXCL_INSTALL)
  include(cmake/install.cmake)
endif()
if(ONNXCL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
