onnxcl_library(reference DEPS onnxcl_ir)
# The reference folds constants and checks whole models, which is too slow unoptimised. Fused
# multiply-adds would change how formulas round.
target_compile_options(onnxcl_reference PRIVATE -O2 -ffp-contract=off)
