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

add_link_options(LINKER:--strip-all)

# Files rather than targets, as a wheel cannot hold the library's version links.
install(PROGRAMS $<TARGET_FILE:onnxcl> DESTINATION onnxcl RENAME libonnxcl.so COMPONENT wheel)
install(PROGRAMS $<TARGET_FILE:onnx-run> DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
install(FILES ${PROJECT_SOURCE_DIR}/THIRD_PARTY_NOTICES.txt DESTINATION onnxcl COMPONENT wheel)
