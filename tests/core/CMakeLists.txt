onnxcl_test(core DEPS onnxcl_ops onnxcl_host onnxcl_passes)
