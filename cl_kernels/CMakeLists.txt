file(GLOB_RECURSE templates CONFIGURE_DEPENDS *.cl)
add_custom_command(OUTPUT templates.cc
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=templates.cc
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${templates} embed.cmake)
add_library(onnxcl_kernels STATIC ${CMAKE_CURRENT_BINARY_DIR}/templates.cc)
onnxcl_configure_target(onnxcl_kernels)
