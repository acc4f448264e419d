# Writes the Prefab package through which an app's C or C++ code uses the AAR.
#   cmake -DLIBRARY= -DOUTPUT= -DVERSION= -DABI= -DAPI= -DNDK= -DSTRIP= -P prefab.cmake

set(module ${OUTPUT}/modules/onnxcl)
set(libs ${module}/libs/android.${ABI})

file(WRITE ${OUTPUT}/prefab.json
  "{\"schema_version\": 2, \"name\": \"onnxcl\", \"version\": \"${VERSION}\", "
  "\"dependencies\": []}\n")
file(WRITE ${module}/module.json "{\"library_name\": \"libonnxcl\"}\n")
file(COPY ${CMAKE_CURRENT_LIST_DIR}/../c/include DESTINATION ${module})
# "none", as the library's static libc++ is hidden and no C++ type crosses its API.
file(WRITE ${libs}/abi.json
  "{\"abi\": \"${ABI}\", \"api\": ${API}, \"ndk\": ${NDK}, \"stl\": \"none\", \"static\": false}\n")
execute_process(COMMAND ${STRIP} --strip-unneeded -o ${libs}/libonnxcl.so ${LIBRARY}
  COMMAND_ERROR_IS_FATAL ANY)
