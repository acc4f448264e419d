// KEEP_SCALAR(variable) may keep the compiler from joining a number or pointer with others.

#define KEEP_SCALAR(variable)
