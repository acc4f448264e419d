onnxcl_test(targets DEPS onnxcl_ops onnxcl_executor)
