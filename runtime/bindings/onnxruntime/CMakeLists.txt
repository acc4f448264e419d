# libonnxcl_provider.so: onnxcl as a plugin of onnxruntime. It uses only the public C API, and takes
# only headers from onnxruntime.
find_path(ONNXCL_ONNXRUNTIME_INCLUDE onnxruntime_ep_c_api.h
  PATHS ${ONNXCL_SOURCES_DIR}/onnxruntime NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH
  DOC "Folder of onnxruntime's C and C++ headers, version 1.24 or later")
if(NOT ONNXCL_ONNXRUNTIME_INCLUDE)
  message(STATUS "No onnxruntime headers: the provider will not be built")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(onnxcl_provider MODULE ${sources})
onnxcl_configure_target(onnxcl_provider)
target_compile_definitions(onnxcl_provider PRIVATE ORT_API_MANUAL_INIT)
target_include_directories(onnxcl_provider SYSTEM PRIVATE ${ONNXCL_ONNXRUNTIME_INCLUDE})
target_link_libraries(onnxcl_provider PRIVATE onnxcl onnxcl_schema)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# onnxruntime unloads a provider that is unregistered, but a driver's threads may outlive that.
target_link_options(onnxcl_provider PRIVATE
  LINKER:--version-script=${exports} LINKER:--gc-sections LINKER:--as-needed LINKER:-z,nodelete)
# It always lies beside libonnxcl.so.
get_target_property(folder onnxcl LIBRARY_OUTPUT_DIRECTORY)
set_target_properties(onnxcl_provider PROPERTIES
  LINK_DEPENDS ${exports}
  LIBRARY_OUTPUT_DIRECTORY ${folder}
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH $ORIGIN)
