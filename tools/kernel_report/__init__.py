"""Reports on the machine code that GPU compilers make of the kernels."""
