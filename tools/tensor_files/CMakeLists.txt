onnxcl_library(tensor_files DEPS onnxcl_base onnxcl_frontend)

# A cross build seldom has these libraries, and then reads only .npy, .pb and raw files.
include(CMakeDependentOption)
cmake_dependent_option(ONNXCL_FILE_LIBRARIES "Read PNG, JPEG and .npz inputs" ON
                       "NOT CMAKE_CROSSCOMPILING" OFF)
if(ONNXCL_FILE_LIBRARIES)
  foreach(name png jpeg minizip z)
    find_library(ONNXCL_LIBRARY_${name} NAMES lib${name}.a ${name} REQUIRED)
    target_link_libraries(onnxcl_tensor_files PRIVATE ${ONNXCL_LIBRARY_${name}})
  endforeach()
  target_compile_definitions(onnxcl_tensor_files PRIVATE ONNXCL_FILE_LIBRARIES)
endif()
