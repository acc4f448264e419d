onnxcl_test(reference DEPS onnxcl_reference)
