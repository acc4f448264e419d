onnxcl_test(kernels DEPS onnxcl_tuning)
