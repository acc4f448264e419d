# Builds the compiled dependencies from pinned sources.
# ONNXCL_SOURCES_DIR may hold the folders abseil and protobuf, which replace the downloads.

include(FetchContent)
set(ONNXCL_PROTOBUF_VERSION 3.21.12)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()

# Sets <name>_SOURCE_DIR.
function(onnxcl_fetch name url sha256)
  if(IS_DIRECTORY ${ONNXCL_SOURCES_DIR}/${name})
    set(${name}_SOURCE_DIR ${ONNXCL_SOURCES_DIR}/${name} PARENT_SCOPE)
    return()
  endif()
  # A subfolder that does not exist keeps FetchContent from adding every target to the build.
  FetchContent_Declare(${name} URL ${url} URL_HASH SHA256=${sha256} SOURCE_SUBDIR not-added)
  FetchContent_MakeAvailable(${name})
  set(${name}_SOURCE_DIR ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

function(onnxcl_build_abseil)
  onnxcl_fetch(abseil https://github.com/abseil/abseil-cpp/archive/refs/tags/20220623.1.tar.gz
    91ac87d30cc6d79f9ab974c51874a704de9c2647c40f6932597329a282217ba8)
  # Abseil's ABI depends on the language standard.
  set(CMAKE_CXX_STANDARD 20)
  set(ABSL_PROPAGATE_CXX_STD ON)
  # This release omits an include that newer standard libraries need.
  string(APPEND CMAKE_CXX_FLAGS " -w -ffunction-sections -fdata-sections -include cstdint")
  add_subdirectory(${abseil_SOURCE_DIR} third_party/abseil EXCLUDE_FROM_ALL)
  target_include_directories(onnxcl_abseil SYSTEM INTERFACE ${abseil_SOURCE_DIR})
  target_link_libraries(onnxcl_abseil INTERFACE absl::hash absl::span absl::str_format
    absl::strings)
endfunction()

# Generated code must come from the same version as the library, by a protoc that runs here.
function(onnxcl_provide_protoc source_dir)
  find_program(ONNXCL_PROTOC protoc NO_CMAKE_FIND_ROOT_PATH)
  if(ONNXCL_PROTOC)
    execute_process(COMMAND ${ONNXCL_PROTOC} --version OUTPUT_VARIABLE version
      OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(version STREQUAL "libprotoc ${ONNXCL_PROTOBUF_VERSION}")
      return()
    endif()
  endif()
  message(STATUS "Building protoc ${ONNXCL_PROTOBUF_VERSION} for this machine")
  set(folder ${PROJECT_BINARY_DIR}/third_party/protoc)
  execute_process(COMMAND ${CMAKE_COMMAND} -S ${source_dir} -B ${folder} -G ${CMAKE_GENERATOR}
    -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -Dprotobuf_BUILD_TESTS=OFF
    -DCMAKE_POLICY_VERSION_MINIMUM=3.5 COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${CMAKE_COMMAND} --build ${folder} --target protoc
    COMMAND_ERROR_IS_FATAL ANY)
  set(ONNXCL_PROTOC ${folder}/protoc CACHE FILEPATH "protoc for this machine" FORCE)
endfunction()

function(onnxcl_build_protobuf)
  onnxcl_fetch(protobuf
    https://github.com/protocolbuffers/protobuf/archive/refs/tags/v${ONNXCL_PROTOBUF_VERSION}.tar.gz
    930c2c3b5ecc6c9c12615cf5ad93f1cd6e12d0aba862b572e076259970ac3a53)
  foreach(feature BUILD_PROTOC_BINARIES BUILD_SHARED_LIBS BUILD_TESTS INSTALL WITH_ZLIB)
    set(protobuf_${feature} OFF CACHE BOOL "" FORCE)
  endforeach()
  add_subdirectory(${protobuf_SOURCE_DIR} third_party/protobuf EXCLUDE_FROM_ALL)
  target_compile_options(libprotobuf-lite PRIVATE -w -ffunction-sections -fdata-sections)
  target_include_directories(onnxcl_protobuf SYSTEM INTERFACE ${protobuf_SOURCE_DIR}/src)
  target_link_libraries(onnxcl_protobuf INTERFACE libprotobuf-lite)
  onnxcl_provide_protoc(${protobuf_SOURCE_DIR})
endfunction()
