# Third-party libraries, linked statically so that the products run where they are not installed.
# Defines onnxcl_abseil, onnxcl_protobuf, onnxcl_re2, onnxcl_utf8proc and ONNXCL_PROTOC.
# Whatever ends up inside a product needs its licence in THIRD_PARTY_NOTICES.txt.

set(ONNXCL_SOURCES_DIR ${PROJECT_SOURCE_DIR}/.cache/sources CACHE PATH
  "Local sources of the dependencies, as tools/fetch-sources leaves them")
set(ONNXCL_DEPENDENCIES SOURCE CACHE STRING
  "SOURCE (or AUTO) compiles the pinned sources; PACKAGES links the system's shared libraries")

find_package(Threads REQUIRED)
foreach(name abseil protobuf re2 utf8proc)
  add_library(onnxcl_${name} INTERFACE)
endforeach()
set(onnxcl_abseil_parts absl::hash absl::span absl::str_format absl::strings)

if(ONNXCL_DEPENDENCIES STREQUAL "PACKAGES")
  find_package(absl REQUIRED)
  find_package(Protobuf REQUIRED)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(onnxcl_re2 REQUIRED IMPORTED_TARGET re2)
  pkg_check_modules(onnxcl_utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
  find_program(ONNXCL_PROTOC protoc REQUIRED)
  target_link_libraries(onnxcl_abseil INTERFACE ${onnxcl_abseil_parts} Threads::Threads)
  target_link_libraries(onnxcl_protobuf INTERFACE protobuf::libprotobuf-lite)
  target_link_libraries(onnxcl_re2 INTERFACE PkgConfig::onnxcl_re2)
  target_link_libraries(onnxcl_utf8proc INTERFACE PkgConfig::onnxcl_utf8proc)
else()
  include(${CMAKE_CURRENT_LIST_DIR}/from_source.cmake)
  onnxcl_build_abseil()
  onnxcl_build_protobuf()
  onnxcl_build_text_libraries()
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
