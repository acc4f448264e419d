// A library that is just enough of a driver for the loader to judge it.

#include <string.h>

#include "runtime/cl/function_list.h"

#define EXPORT __attribute__((visibility("default")))

static int CountPlatforms(unsigned* count) {
#ifdef NO_PLATFORMS
  *count = 0;
  return -1001;
#else
  *count = 1;
  return 0;
#endif
}

// Stands for every function; the loader calls only clGetPlatformIDs.
#define DEFINE(linkage, name)                                   \
  linkage int name(unsigned room, void* ids, unsigned* count) { \
    (void)room;                                                 \
    (void)ids;                                                  \
    return CountPlatforms(count);                               \
  }

#if defined(PIXEL_STYLE)

static int enabled = 0;

DEFINE(static, AnyFunction)

EXPORT void enableOpenCL(void) { enabled = 1; }

EXPORT void* loadOpenCLPointer(const char* name) {
  return enabled && strncmp(name, "cl", 2) == 0 ? (void*)AnyFunction : NULL;
}

#elif defined(MISSING_SYMBOLS)

DEFINE(EXPORT, clGetPlatformIDs)

#else

#define DEFINE_EXPORTED(name) DEFINE(EXPORT, cl##name)
ONNXCL_OPENCL_FUNCTIONS(DEFINE_EXPORTED)

#endif
