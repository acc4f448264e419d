onnxcl_library(selftest DEPS onnxcl_compiler onnxcl_frames)

find_path(ONNXCL_JSON_INCLUDE nlohmann/json.hpp REQUIRED)
target_include_directories(onnxcl_selftest SYSTEM PRIVATE ${ONNXCL_JSON_INCLUDE})
