# Third-party libraries, linked statically so that the products run where they are not installed.
# Defines onnxcl_abseil, onnxcl_protobuf and ONNXCL_PROTOC.

set(ONNXCL_SOURCES_DIR ${PROJECT_SOURCE_DIR}/.cache/sources CACHE PATH
  "Local sources of the dependencies, as tools/fetch-sources leaves them")
set(ONNXCL_DEPENDENCIES AUTO CACHE STRING
  "SOURCE, PACKAGES, or AUTO: SOURCE when cross-compiling or when local sources are present")

find_package(Threads REQUIRED)
add_library(onnxcl_abseil INTERFACE)
add_library(onnxcl_protobuf INTERFACE)

# Packaged archives are not position-independent, so a shared library takes the shared form.
function(onnxcl_link_packaged target archives)
  set(is_shared "$<IN_LIST:$<TARGET_PROPERTY:TYPE>,SHARED_LIBRARY$<SEMICOLON>MODULE_LIBRARY>")
  list(TRANSFORM archives REPLACE "(.+)\\.a$" "\\1.$<IF:${is_shared},so,a>")
  target_link_libraries(${target} INTERFACE
    -Wl,--as-needed,--start-group ${archives} -Wl,--end-group Threads::Threads)
endfunction()

function(onnxcl_find_abseil)
  # Debian's CMake package for Abseil names only the shared libraries.
  find_library(ONNXCL_ABSL_STRINGS libabsl_strings.a REQUIRED)
  find_path(ONNXCL_ABSL_INCLUDE absl/strings/str_cat.h REQUIRED)
  get_filename_component(folder ${ONNXCL_ABSL_STRINGS} DIRECTORY)
  file(GLOB archives ${folder}/libabsl_*.a)
  list(FILTER archives EXCLUDE REGEX "test|flags|mock")
  target_include_directories(onnxcl_abseil SYSTEM INTERFACE ${ONNXCL_ABSL_INCLUDE})
  onnxcl_link_packaged(onnxcl_abseil "${archives}")
endfunction()

function(onnxcl_find_protobuf)
  find_program(ONNXCL_PROTOC protoc REQUIRED)
  find_library(ONNXCL_PROTOBUF_LITE libprotobuf-lite.a REQUIRED)
  find_path(ONNXCL_PROTOBUF_INCLUDE google/protobuf/message_lite.h REQUIRED)
  target_include_directories(onnxcl_protobuf SYSTEM INTERFACE ${ONNXCL_PROTOBUF_INCLUDE})
  onnxcl_link_packaged(onnxcl_protobuf ${ONNXCL_PROTOBUF_LITE})
endfunction()

include(${CMAKE_CURRENT_LIST_DIR}/from_source.cmake)
if(ONNXCL_DEPENDENCIES STREQUAL "SOURCE" OR (ONNXCL_DEPENDENCIES STREQUAL "AUTO" AND
    (CMAKE_CROSSCOMPILING OR EXISTS ${ONNXCL_SOURCES_DIR}/protobuf/CMakeLists.txt)))
  onnxcl_build_abseil()
  onnxcl_build_protobuf()
else()
  message(STATUS "libonnxcl.so will need the system's Abseil and Protobuf libraries; "
    "run tools/fetch-sources to build them into it")
  onnxcl_find_abseil()
  onnxcl_find_protobuf()
endif()

# Header-only libraries come from this machine's packages. A cross build sees them through links,
# as the folder that they are installed in also holds this machine's C library headers.
if(CMAKE_CROSSCOMPILING)
  set(host_root ${PROJECT_BINARY_DIR}/third_party/host)
  file(MAKE_DIRECTORY ${host_root}/include)
  foreach(entry CL CLI nlohmann xxhash.h)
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
