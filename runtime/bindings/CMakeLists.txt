# libonnxcl.so: the C API, with the whole runtime and its dependencies hidden inside.
file(GLOB sources CONFIGURE_DEPENDS c/*.cc)
add_library(onnxcl SHARED ${sources})
add_library(onnxcl::onnxcl ALIAS onnxcl)
onnxcl_configure_target(onnxcl)
target_link_libraries(onnxcl PRIVATE onnxcl_api)
target_include_directories(onnxcl PRIVATE c/include)
set_source_files_properties(c/status.cc PROPERTIES
  COMPILE_DEFINITIONS ONNXCL_VERSION="${PROJECT_VERSION}")

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(onnxcl PRIVATE
  LINKER:--version-script=${exports} LINKER:--gc-sections LINKER:--as-needed)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64" OR ANDROID)
  # Android devices may have 16 KB pages.
  target_link_options(onnxcl PRIVATE LINKER:-z,max-page-size=16384)
endif()

set_target_properties(onnxcl PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${exports}
  # Users see only the public headers, and need no C++20.
  INTERFACE_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/c/include>
  INTERFACE_COMPILE_FEATURES "")
if(NOT CMAKE_LIBRARY_OUTPUT_DIRECTORY)
  set_target_properties(onnxcl PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
