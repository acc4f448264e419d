if(NOT ONNXCL_FUZZ)
  return()
endif()

add_custom_target(fuzzers)

# onnxcl_fuzzer(name target...): the libFuzzer program fuzz/<name> from <name>_fuzzer.cc.
function(onnxcl_fuzzer name)
  add_executable(${name}_fuzzer ${name}_fuzzer.cc)
  onnxcl_configure_target(${name}_fuzzer)
  target_link_libraries(${name}_fuzzer PRIVATE ${ARGN})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  set_target_properties(${name}_fuzzer PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  add_dependencies(fuzzers ${name}_fuzzer)
endfunction()

onnxcl_fuzzer(cache onnxcl_cl)
onnxcl_fuzzer(model onnxcl_interpreter onnxcl_ops onnxcl_reference onnxcl_passes onnxcl_schema)
target_sources(model_fuzzer PRIVATE model_mutator.cc)
onnxcl_fuzzer(tensor onnxcl_tensor_files onnxcl_frontend)
onnxcl_fuzzer(tuning onnxcl_compiler)
