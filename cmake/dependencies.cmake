# Third-party libraries, linked statically so that the products run where they are not installed.
# Defines onnxcl_abseil, onnxcl_protobuf, ONNXCL_PROTOC and, for onnx-run, onnxcl_minizip.

option(ONNXCL_DEPENDENCIES_FROM_SOURCE "Compile Abseil, Protobuf and zlib from pinned sources"
  ${CMAKE_CROSSCOMPILING})

find_package(Threads REQUIRED)
add_library(onnxcl_abseil INTERFACE)
add_library(onnxcl_protobuf INTERFACE)

function(onnxcl_find_abseil)
  # Debian's CMake package for Abseil names only the shared libraries.
  find_library(ONNXCL_ABSL_STRINGS libabsl_strings.a REQUIRED)
  find_path(ONNXCL_ABSL_INCLUDE absl/strings/str_cat.h REQUIRED)
  get_filename_component(folder ${ONNXCL_ABSL_STRINGS} DIRECTORY)
  file(GLOB archives ${folder}/libabsl_*.a)
  list(FILTER archives EXCLUDE REGEX "test|flags|mock")
  target_include_directories(onnxcl_abseil SYSTEM INTERFACE ${ONNXCL_ABSL_INCLUDE})
  target_link_libraries(onnxcl_abseil INTERFACE
    -Wl,--start-group ${archives} -Wl,--end-group Threads::Threads)
endfunction()

function(onnxcl_find_protobuf)
  find_program(ONNXCL_PROTOC protoc REQUIRED)
  find_library(ONNXCL_PROTOBUF_LITE libprotobuf-lite.a REQUIRED)
  find_path(ONNXCL_PROTOBUF_INCLUDE google/protobuf/message_lite.h REQUIRED)
  target_include_directories(onnxcl_protobuf SYSTEM INTERFACE ${ONNXCL_PROTOBUF_INCLUDE})
  target_link_libraries(onnxcl_protobuf INTERFACE ${ONNXCL_PROTOBUF_LITE} Threads::Threads)
endfunction()

function(onnxcl_find_minizip)
  find_library(ONNXCL_MINIZIP libminizip.a REQUIRED)
  find_library(ONNXCL_ZLIB libz.a REQUIRED)
  add_library(onnxcl_minizip INTERFACE)
  target_link_libraries(onnxcl_minizip INTERFACE ${ONNXCL_MINIZIP} ${ONNXCL_ZLIB})
endfunction()

if(ONNXCL_DEPENDENCIES_FROM_SOURCE)
  include(${CMAKE_CURRENT_LIST_DIR}/from_source.cmake)
  onnxcl_build_abseil()
  onnxcl_build_protobuf()
  if(ONNXCL_BUILD_TOOLS)
    onnxcl_build_minizip()
  endif()
else()
  onnxcl_find_abseil()
  onnxcl_find_protobuf()
  if(ONNXCL_BUILD_TOOLS)
    onnxcl_find_minizip()
  endif()
endif()

# Header-only libraries come from this machine's packages. A cross build sees them through links,
# as the folder that they are installed in also holds this machine's C library headers.
if(CMAKE_CROSSCOMPILING)
  set(host_root ${PROJECT_BINARY_DIR}/third_party/host)
  file(MAKE_DIRECTORY ${host_root}/include)
  foreach(entry CL CLI nlohmann stb xxhash.h)
    find_path(ONNXCL_HOST_INCLUDE_${entry} ${entry}
      PATHS /usr/local/include /usr/include /opt/homebrew/include NO_CMAKE_FIND_ROOT_PATH)
    if(ONNXCL_HOST_INCLUDE_${entry})
      file(CREATE_LINK ${ONNXCL_HOST_INCLUDE_${entry}}/${entry} ${host_root}/include/${entry}
        SYMBOLIC)
    endif()
  endforeach()
  list(APPEND CMAKE_FIND_ROOT_PATH ${host_root})
  list(APPEND CMAKE_INCLUDE_PATH /include)
  include_directories(SYSTEM ${host_root}/include)
endif()

find_path(ONNXCL_XXHASH_INCLUDE xxhash.h REQUIRED)
