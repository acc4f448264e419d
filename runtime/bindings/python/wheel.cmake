# What a wheel adds to the build; pyproject.toml includes it.

# The schema comes from the onnx package that pip has put in its build environment.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(u.find_spec('onnx').submodule_search_locations[0])"
  OUTPUT_VARIABLE onnx_package OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(ONNXCL_ONNX_PROTO ${onnx_package}/onnx.proto CACHE FILEPATH "onnx.proto" FORCE)

# A fresh clone, as pip makes from a git URL, has had no tools/setup. Whatever this does not leave
# in .cache/sources, the build downloads.
execute_process(COMMAND ${PROJECT_SOURCE_DIR}/tools/fetch-sources ERROR_QUIET)

execute_process(COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/fetch_onnxruntime_headers.py)

# A wheel cannot hold version links, and the provider must find the library by its file's name.
set(CMAKE_PLATFORM_NO_VERSIONED_SONAME ON)
add_link_options(LINKER:--strip-all)

install(FILES ${PROJECT_SOURCE_DIR}/THIRD_PARTY_NOTICES.txt DESTINATION onnxcl COMPONENT wheel)

function(onnxcl_define_wheel)
  set(libraries onnxcl)
  if(TARGET onnxcl_provider)
    list(APPEND libraries onnxcl_provider)
  endif()
  add_custom_target(onnxcl_wheel)
  add_dependencies(onnxcl_wheel onnx-run ${libraries})
  install(TARGETS ${libraries} LIBRARY DESTINATION onnxcl COMPONENT wheel)
  install(TARGETS onnx-run RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
endfunction()
cmake_language(DEFER CALL onnxcl_define_wheel)
