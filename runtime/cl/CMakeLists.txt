# Only the headers: the driver is opened at run time. A folder that holds just CL/ keeps a cross
# build from seeing the rest of the host's headers.
find_path(ONNXCL_OPENCL_INCLUDE CL/opencl.hpp REQUIRED CMAKE_FIND_ROOT_PATH_BOTH)
set(opencl_include ${CMAKE_CURRENT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${opencl_include})
file(CREATE_LINK ${ONNXCL_OPENCL_INCLUDE}/CL ${opencl_include}/CL SYMBOLIC)

onnxcl_library(cl DEPS onnxcl_base ${CMAKE_DL_LIBS})
target_include_directories(onnxcl_cl SYSTEM PUBLIC $<BUILD_INTERFACE:${opencl_include}>)
target_link_libraries(onnxcl_cl INTERFACE $<LINK_ONLY:onnxcl_re2>)
set_property(SOURCE bundle.cc APPEND PROPERTY INCLUDE_DIRECTORIES
  $<TARGET_PROPERTY:onnxcl_re2,INTERFACE_INCLUDE_DIRECTORIES>)
