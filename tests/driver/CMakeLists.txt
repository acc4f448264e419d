set(fakes_folder ${PROJECT_BINARY_DIR}/tests/drivers)

function(onnxcl_fake_driver name source)
  add_library(${name} MODULE fakes/${source})
  onnxcl_configure_target(${name})
  target_compile_definitions(${name} PRIVATE ${ARGN})
  # Like a real driver, a fake has types of its own behind the handles that the runtime passes.
  if(ONNXCL_SANITIZE MATCHES undefined AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
    target_compile_options(${name} PRIVATE -fno-sanitize=function)
  endif()
  target_include_directories(${name} SYSTEM PRIVATE
    $<TARGET_PROPERTY:onnxcl_cl,INTERFACE_SYSTEM_INCLUDE_DIRECTORIES> ${ONNXCL_ABSL_INCLUDE})
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${fakes_folder})
  add_dependencies(driver_test ${name})
endfunction()

onnxcl_test(driver DEPS onnxcl_api)
target_compile_definitions(driver_test PRIVATE ONNXCL_FAKE_DRIVERS="${fakes_folder}")

onnxcl_fake_driver(fake_plain fake_driver.c)
onnxcl_fake_driver(fake_pixel fake_driver.c PIXEL_STYLE)
onnxcl_fake_driver(fake_no_platforms fake_driver.c NO_PLATFORMS)
onnxcl_fake_driver(fake_missing_symbols fake_driver.c MISSING_SYMBOLS)
onnxcl_fake_driver(shim shim.cc)
target_sources(shim PRIVATE fakes/shim_compiler.cc fakes/shim_extensions.cc)
# Once a test has loaded it by its path, its name finds it.
onnxcl_fake_driver(android fake_android.cc)
target_link_options(android PRIVATE LINKER:-soname,libandroid.so)
