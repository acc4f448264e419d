# Builds the compiled dependencies from pinned sources.
# FETCHCONTENT_SOURCE_DIR_<NAME>, or else a folder <name> in ONNXCL_SOURCES_DIR, replaces a
# download. tools/fetch-sources repeats the versions.

include(FetchContent)
include(${CMAKE_CURRENT_LIST_DIR}/pinned_folder.cmake)
set(ONNXCL_PROTOBUF_VERSION 3.21.12)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()

# Sets <name>_SOURCE_DIR.
function(onnxcl_fetch name version url sha256)
  string(TOUPPER FETCHCONTENT_SOURCE_DIR_${name} override)
  # The default below stays out of the cache, which an enclosing project shares.
  set(${override} "" CACHE PATH "Local sources of ${name}")
  onnxcl_is_pinned_folder(${ONNXCL_SOURCES_DIR}/${name} ${version} is_pinned)
  if(NOT ${override} AND is_pinned)
    set(${override} ${ONNXCL_SOURCES_DIR}/${name})
  endif()
  # A subfolder that does not exist keeps FetchContent from adding every target to the build.
  FetchContent_Declare(${name} URL ${url} URL_HASH SHA256=${sha256} SOURCE_SUBDIR not-added)
  FetchContent_MakeAvailable(${name})
  set(${name}_SOURCE_DIR ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

function(onnxcl_build_abseil)
  onnxcl_fetch(abseil 20220623.1
    https://github.com/abseil/abseil-cpp/archive/refs/tags/20220623.1.tar.gz
    91ac87d30cc6d79f9ab974c51874a704de9c2647c40f6932597329a282217ba8)
  # Abseil's ABI depends on the language standard.
  set(CMAKE_CXX_STANDARD 20)
  set(ABSL_PROPAGATE_CXX_STD ON)
  # This release omits an include that newer standard libraries need.
  string(APPEND CMAKE_CXX_FLAGS " -w -ffunction-sections -fdata-sections -include cstdint")
  add_subdirectory(${abseil_SOURCE_DIR} third_party/abseil EXCLUDE_FROM_ALL)
  target_include_directories(onnxcl_abseil SYSTEM INTERFACE ${abseil_SOURCE_DIR})
  target_link_libraries(onnxcl_abseil INTERFACE ${onnxcl_abseil_parts})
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
  onnxcl_fetch(protobuf ${ONNXCL_PROTOBUF_VERSION}
    https://github.com/protocolbuffers/protobuf/archive/refs/tags/v${ONNXCL_PROTOBUF_VERSION}.tar.gz
    930c2c3b5ecc6c9c12615cf5ad93f1cd6e12d0aba862b572e076259970ac3a53)
  foreach(feature BUILD_PROTOC_BINARIES BUILD_SHARED_LIBS BUILD_TESTS INSTALL WITH_ZLIB)
    set(protobuf_${feature} OFF CACHE BOOL "" FORCE)
  endforeach()
  add_subdirectory(${protobuf_SOURCE_DIR} third_party/protobuf EXCLUDE_FROM_ALL)
  target_compile_options(libprotobuf-lite PRIVATE -w -ffunction-sections -fdata-sections)
  if(ONNXCL_SANITIZE)
    # It copies no bytes to a null pointer for an empty packed field.
    target_compile_options(libprotobuf-lite PRIVATE -fno-sanitize=nonnull-attribute)
  endif()
  onnxcl_favour_size(libprotobuf-lite)
  target_include_directories(onnxcl_protobuf SYSTEM INTERFACE ${protobuf_SOURCE_DIR}/src)
  target_link_libraries(onnxcl_protobuf INTERFACE libprotobuf-lite)
  onnxcl_provide_protoc(${protobuf_SOURCE_DIR})
endfunction()

function(onnxcl_build_text_libraries)
  # Later releases of RE2 need a later Abseil.
  onnxcl_fetch(re2 20220601 https://github.com/google/re2/archive/refs/tags/2022-06-01.tar.gz
    f89c61410a072e5cbcf8c27e3a778da7d6fd2f2b5b1445cd4f4508bee946ab0f)
  onnxcl_fetch(utf8proc 2.8.0 https://github.com/JuliaStrings/utf8proc/archive/refs/tags/v2.8.0.tar.gz
    a0a60a79fe6f6d54e7d411facbfcc867a6e198608f2cd992490e46f04b1bcecc)
  # Lets these variables decide the libraries' options, and CMake 4 read their lists.
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
  set(BUILD_SHARED_LIBS OFF)
  set(RE2_BUILD_TESTING OFF)
  set(UTF8PROC_INSTALL OFF)
  foreach(name re2 utf8proc)
    add_subdirectory(${${name}_SOURCE_DIR} third_party/${name} EXCLUDE_FROM_ALL)
    target_compile_options(${name} PRIVATE -w -ffunction-sections -fdata-sections)
    onnxcl_favour_size(${name})
    target_link_libraries(onnxcl_${name} INTERFACE ${name})
  endforeach()
endfunction()
