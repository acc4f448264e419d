# Writes OUTPUT, a definition of KernelTemplate that holds every .cl file in FOLDER.

file(GLOB_RECURSE names RELATIVE ${FOLDER} ${FOLDER}/*.cl)
set(code "#include \"cl_kernels/templates.h\"\n\n")
string(APPEND code "std::string_view onnxcl::KernelTemplate(std::string_view file) {\n")
foreach(name ${names})
  file(READ ${FOLDER}/${name} text)
  string(APPEND code "  if (file == \"${name}\") return R\"template(${text})template\";\n")
endforeach()
file(WRITE ${OUTPUT} "${code}  return {};\n}\n")
