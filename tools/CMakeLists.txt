add_subdirectory(tensor_files)

find_path(ONNXCL_CLI11_INCLUDE CLI/CLI.hpp REQUIRED)
find_path(ONNXCL_JSON_INCLUDE nlohmann/json.hpp REQUIRED)

# compare carries its Python scripts inside the program.
file(GLOB script_files CONFIGURE_DEPENDS onnx_run/compare/scripts/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script_files})
foreach(path ${script_files})
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND scripts "{\"${name}\", R\"python(${text})python\"},\n")
endforeach()
configure_file(onnx_run/compare/scripts.cc.in scripts.cc @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS onnx_run/*.cc)
add_executable(onnx-run ${sources} ${CMAKE_CURRENT_BINARY_DIR}/scripts.cc)
onnxcl_configure_target(onnx-run)
target_include_directories(onnx-run SYSTEM PRIVATE ${ONNXCL_CLI11_INCLUDE} ${ONNXCL_JSON_INCLUDE})
target_link_libraries(onnx-run PRIVATE onnxcl_api onnxcl_selftest onnxcl_tensor_files)
target_link_options(onnx-run PRIVATE -Wl,--gc-sections)
set_target_properties(onnx-run PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set_source_files_properties(onnx_run/command_line.cc onnx_run/selftest.cc PROPERTIES
  COMPILE_DEFINITIONS ONNXCL_VERSION="${PROJECT_VERSION}")

# compare's interpreter, from onnx-run's folder: a wheel puts the two side by side, and a preset
# builds in build/<preset> of a checkout.
set_source_files_properties(onnx_run/compare/python.cc PROPERTIES COMPILE_DEFINITIONS
  ONNXCL_OWN_PYTHON="$<$<NOT:$<BOOL:${SKBUILD}>>:../../.venv/bin/>python3")
