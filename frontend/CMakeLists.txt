set(ONNXCL_ONNX_PROTO "" CACHE FILEPATH "onnx.proto of the onnx package, beside its onnx-data.proto")
set(onnx_proto ${ONNXCL_ONNX_PROTO})
if(NOT onnx_proto)
  find_program(schema_python NAMES python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin NO_CACHE)
  execute_process(
    COMMAND ${schema_python} -c
            "import importlib.util as u; print(u.find_spec('onnx').submodule_search_locations[0])"
    OUTPUT_VARIABLE onnx_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(onnx_proto ${onnx_package}/onnx.proto)
endif()
if(NOT EXISTS ${onnx_proto})
  message(FATAL_ERROR "No onnx.proto: run tools/setup, or set ONNXCL_ONNX_PROTO")
endif()

# Both schemas become one file in a package of our own, which cannot clash with an app's ONNX.
get_filename_component(onnx_folder ${onnx_proto} DIRECTORY)
set(schema "syntax = \"proto2\";\npackage onnxcl.pb;\noption optimize_for = LITE_RUNTIME;\n")
foreach(part ${onnx_proto} ${onnx_folder}/onnx-data.proto)
  file(READ ${part} text)
  string(REGEX REPLACE "\n(syntax|package|import|option) [^\n]*" "" text "${text}")
  string(APPEND schema "${text}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${part})
endforeach()
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(WRITE ${generated}/schema.txt "${schema}")
file(COPY_FILE ${generated}/schema.txt ${generated}/onnxcl_schema.proto ONLY_IF_DIFFERENT)
add_custom_command(
  OUTPUT ${generated}/onnxcl_schema.pb.cc ${generated}/onnxcl_schema.pb.h
  COMMAND ${ONNXCL_PROTOC} --cpp_out=${generated} -I${generated} onnxcl_schema.proto
  DEPENDS ${generated}/onnxcl_schema.proto)
add_library(onnxcl_schema STATIC ${generated}/onnxcl_schema.pb.cc)
target_compile_features(onnxcl_schema PUBLIC cxx_std_20)
target_compile_options(onnxcl_schema PRIVATE -w -ffunction-sections -fdata-sections)
target_include_directories(onnxcl_schema SYSTEM PUBLIC
  $<BUILD_INTERFACE:${generated}>)
target_link_libraries(onnxcl_schema PUBLIC onnxcl_protobuf onnxcl_abseil)

onnxcl_library(frontend DEPS onnxcl_ir)
target_link_libraries(onnxcl_frontend PRIVATE onnxcl_schema)

# One source uses the text libraries, so only that one sees their headers.
foreach(library onnxcl_re2 onnxcl_utf8proc)
  target_link_libraries(onnxcl_frontend INTERFACE $<LINK_ONLY:${library}>)
  set_property(SOURCE host_ops/text.cc APPEND PROPERTY INCLUDE_DIRECTORIES
    $<TARGET_PROPERTY:${library},INTERFACE_INCLUDE_DIRECTORIES>)
endforeach()
