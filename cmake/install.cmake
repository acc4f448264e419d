# What `cmake --install` and CPack deliver. The result can be moved to any prefix.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS onnxcl EXPORT onnxcl INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY runtime/bindings/c/include/ TYPE INCLUDE)
install(FILES THIRD_PARTY_NOTICES.txt DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/onnxcl)
if(TARGET onnxcl_provider)
  install(TARGETS onnxcl_provider LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
if(TARGET onnx-run)
  install(TARGETS onnx-run)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/onnxcl)
install(EXPORT onnxcl NAMESPACE onnxcl:: FILE onnxclConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(onnxclConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/onnxclConfigVersion.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/onnxcl.pc.in onnxcl.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/onnxcl.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The onnxcl project")
  set(CPACK_PACKAGE_DESCRIPTION "The onnxcl library with its C and C++ headers, and onnx-run.")
  set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  # Opened at run time, so the linker's list does not show them.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "ocl-icd-libopencl1 | libopencl1")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "pocl-opencl-icd | opencl-icd")
  include(CPack)
endif()
