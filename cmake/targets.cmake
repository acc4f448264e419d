# Settings and helpers shared by every target of the project.

find_program(ONNXCL_CCACHE ccache)
if(ONNXCL_CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let several checkouts share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
                                  ${ONNXCL_CCACHE})
endif()
# The work happens on the device, so most host code gains only compile time and size from more.
string(REPLACE "-O3" "-O1" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

set(ONNXCL_SANITIZE "" CACHE STRING "Sanitizers for all code, as for -fsanitize=")
option(ONNXCL_FUZZ "Build the libFuzzer targets (needs Clang)" OFF)
if(ONNXCL_SANITIZE)
  add_compile_options(-fsanitize=${ONNXCL_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${ONNXCL_SANITIZE})
endif()
if(ONNXCL_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_link_options(-fsanitize=fuzzer-no-link)
endif()

function(onnxcl_configure_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-sign-compare
    -Wno-missing-field-initializers -ffunction-sections -fdata-sections
    $<$<BOOL:${ONNXCL_WERROR}>:-Werror>
    # GCC 12 reports these falsely inside the standard library.
    "$<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:-Wno-stringop-overflow;-Wno-restrict;-Wno-maybe-uninitialized>")
endfunction()

# In a release, about 40% less code than -O1 gives. Aliasing and warnings stay as with -O1.
function(onnxcl_favour_size target)
  target_compile_options(${target} PRIVATE
    "$<$<CONFIG:Release>:-Os;-fno-strict-aliasing;-Wno-array-bounds>")
endfunction()

# onnxcl_library(name [FOLDERS dir...] [DEPS target...]): onnxcl_<name> from the folders' sources.
function(onnxcl_library name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;DEPS" ${ARGN})
  if(NOT ARG_FOLDERS)
    set(ARG_FOLDERS ${CMAKE_CURRENT_SOURCE_DIR})
  endif()
  list(TRANSFORM ARG_FOLDERS APPEND /*.cc)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARG_FOLDERS})
  add_library(onnxcl_${name} STATIC ${sources})
  onnxcl_configure_target(onnxcl_${name})
  target_link_libraries(onnxcl_${name} PUBLIC ${ARG_DEPS})
endfunction()

# onnxcl_test(name DEPS target...): the GoogleTest program <name>_test from this folder's sources.
function(onnxcl_test name)
  cmake_parse_arguments(ARG "" "" "DEPS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name}_test ${sources})
  onnxcl_configure_target(${name}_test)
  target_compile_options(${name}_test PRIVATE $<$<CONFIG:Release>:-O0>)
  target_link_libraries(${name}_test PRIVATE ${ARG_DEPS} GTest::gtest_main)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()
