onnxcl_library(base DEPS onnxcl_abseil)
target_include_directories(onnxcl_base SYSTEM PRIVATE ${ONNXCL_XXHASH_INCLUDE})
set_source_files_properties(digest.cc PROPERTIES COMPILE_OPTIONS -O2)
