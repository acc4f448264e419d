onnxcl_test(passes DEPS onnxcl_passes onnxcl_reference)
