# Third-party libraries, linked statically so that the products run where they are not installed.

find_package(Threads REQUIRED)

# Debian's CMake package for Abseil names only the shared libraries.
find_library(ONNXCL_ABSL_STRINGS libabsl_strings.a REQUIRED)
find_path(ONNXCL_ABSL_INCLUDE absl/strings/str_cat.h REQUIRED)
get_filename_component(absl_folder ${ONNXCL_ABSL_STRINGS} DIRECTORY)
file(GLOB absl_archives ${absl_folder}/libabsl_*.a)
list(FILTER absl_archives EXCLUDE REGEX "test|flags|mock")
add_library(onnxcl_abseil INTERFACE)
target_include_directories(onnxcl_abseil SYSTEM INTERFACE ${ONNXCL_ABSL_INCLUDE})
target_link_libraries(onnxcl_abseil INTERFACE
  -Wl,--start-group ${absl_archives} -Wl,--end-group Threads::Threads)

find_path(ONNXCL_XXHASH_INCLUDE xxhash.h REQUIRED)
