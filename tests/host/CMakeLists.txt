onnxcl_test(host DEPS onnxcl_host)
