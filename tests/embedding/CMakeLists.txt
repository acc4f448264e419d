find_program(python NAMES python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin NO_CACHE REQUIRED)
set(models ${CMAKE_CURRENT_BINARY_DIR}/models)
add_custom_command(OUTPUT ${models}/external.onnx
  COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/make_models.py ${models}
  DEPENDS make_models.py)

onnxcl_test(embedding DEPS onnxcl::onnxcl)
target_sources(embedding_test PRIVATE ${models}/external.onnx)
target_compile_definitions(embedding_test PRIVATE MODELS="${models}/")
