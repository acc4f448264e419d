onnxcl_test(core DEPS onnxcl_ops onnxcl_reference onnxcl_passes)
