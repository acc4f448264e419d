#include "runtime/cl/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdlib>
#include <tuple>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "runtime/base/error.h"
#include "runtime/cl/driver_libraries.h"

namespace onnxcl::ocl {
namespace {

#ifdef __ANDROID__
constexpr bool kOnAndroid = true;
#else
constexpr bool kOnAndroid = false;
#endif

constexpr int kOpenFlags = RTLD_NOW | RTLD_LOCAL;

template <typename Function>
Function* FindSymbol(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

void* OpenVendorLibrary(const std::string& name) {
  void* loader = dlopen(kAndroidVendorLoader, kOpenFlags);
  if (loader == nullptr) return nullptr;
  auto* open = FindSymbol<void*(const char*, int)>(loader, "android_load_sphal_library");
  return open == nullptr ? nullptr : open(name.c_str(), kOpenFlags);
}

// Libraries are never closed: drivers start threads and register exit handlers.
void* OpenLibrary(const std::string& name) {
  void* library = dlopen(name.c_str(), kOpenFlags);
  if (library != nullptr) return library;
  const char* message = dlerror();
  const std::string reason = message == nullptr ? "cannot be opened" : message;
  if (kOnAndroid) library = OpenVendorLibrary(name);
  if (library == nullptr) Fail(ErrorKind::kNoDevice, reason);
  return library;
}

FunctionTable FindFunctions(void* library) {
  // Pixel and car libraries export this and loadOpenCLPointer instead of the API.
  if (auto* enable = FindSymbol<void()>(library, "enableOpenCL")) enable();

  FunctionTable table = {.library = library};
  std::vector<std::string> missing;
  const auto find = [&](const char* name) {
    void* function = table.Find(name);
    if (function == nullptr) missing.emplace_back(name);
    return function;
  };
#define ONNXCL_FIND(name) table.name = reinterpret_cast<decltype(table.name)>(find("cl" #name));
  ONNXCL_OPENCL_FUNCTIONS(ONNXCL_FIND)
#undef ONNXCL_FIND
  if (!missing.empty()) {
    Fail(ErrorKind::kNoDevice, "lacks ", missing.front(),
         missing.size() > 1 ? absl::StrCat(" and ", missing.size() - 1, " more functions") : "",
         " of OpenCL 1.2");
  }
  return table;
}

void RequirePlatform(const FunctionTable& table) {
  cl_uint count = 0;
  const cl_int status = table.GetPlatformIDs(0, nullptr, &count);
  if (status != CL_SUCCESS) {
    Fail(ErrorKind::kNoDevice, "offers no platform: ", DescribeStatus(status));
  }
  if (count == 0) Fail(ErrorKind::kNoDevice, "offers no platform");
}

// No driver uses this status.
constexpr cl_int kForked = -9'000'000;

template <typename Result, typename... Arguments>
Result RefuseAfterFork([[maybe_unused]] Arguments... arguments) {
  if constexpr (std::is_pointer_v<Result>) {
    cl_int* status = std::get<sizeof...(Arguments) - 1>(std::tie(arguments...));
    if (status != nullptr) *status = kForked;
    return nullptr;
  } else {
    return kForked;
  }
}

FunctionTable& ProcessTable();

// A child has none of the driver's threads, so a call would wait for them for ever.
void CutOffDriver() {
#define ONNXCL_CUT_OFF(name) ProcessTable().name = RefuseAfterFork;
  ONNXCL_OPENCL_FUNCTIONS(ONNXCL_CUT_OFF)
#undef ONNXCL_CUT_OFF
}

FunctionTable& ProcessTable() {
  static FunctionTable table = LoadDriver(DriverCandidates());
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, CutOffDriver);
  return table;
}

const char* StatusName(cl_int status) {
  constexpr cl_int kPlatformNotFound = -1001;
  switch (status) {
#define ONNXCL_NAME(code) \
  case code:              \
    return #code
    ONNXCL_NAME(CL_DEVICE_NOT_FOUND);
    ONNXCL_NAME(CL_DEVICE_NOT_AVAILABLE);
    ONNXCL_NAME(CL_COMPILER_NOT_AVAILABLE);
    ONNXCL_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    ONNXCL_NAME(CL_OUT_OF_RESOURCES);
    ONNXCL_NAME(CL_OUT_OF_HOST_MEMORY);
    ONNXCL_NAME(CL_BUILD_PROGRAM_FAILURE);
    ONNXCL_NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    ONNXCL_NAME(CL_INVALID_VALUE);
    ONNXCL_NAME(CL_INVALID_DEVICE);
    ONNXCL_NAME(CL_INVALID_CONTEXT);
    ONNXCL_NAME(CL_INVALID_COMMAND_QUEUE);
    ONNXCL_NAME(CL_INVALID_MEM_OBJECT);
    ONNXCL_NAME(CL_INVALID_IMAGE_SIZE);
    ONNXCL_NAME(CL_INVALID_BINARY);
    ONNXCL_NAME(CL_INVALID_BUILD_OPTIONS);
    ONNXCL_NAME(CL_INVALID_KERNEL_NAME);
    ONNXCL_NAME(CL_INVALID_ARG_INDEX);
    ONNXCL_NAME(CL_INVALID_ARG_VALUE);
    ONNXCL_NAME(CL_INVALID_ARG_SIZE);
    ONNXCL_NAME(CL_INVALID_KERNEL_ARGS);
    ONNXCL_NAME(CL_INVALID_WORK_GROUP_SIZE);
    ONNXCL_NAME(CL_INVALID_WORK_ITEM_SIZE);
    ONNXCL_NAME(CL_INVALID_OPERATION);
    ONNXCL_NAME(CL_INVALID_BUFFER_SIZE);
    ONNXCL_NAME(CL_INVALID_GLOBAL_WORK_SIZE);
#undef ONNXCL_NAME
    case kPlatformNotFound:
      return "CL_PLATFORM_NOT_FOUND_KHR";
    default:
      return "OpenCL error";
  }
}

}  // namespace

void* FunctionTable::Find(const char* function) const {
  auto* load_pointer = FindSymbol<void*(const char*)>(library, "loadOpenCLPointer");
  return load_pointer != nullptr ? load_pointer(function) : dlsym(library, function);
}

std::vector<std::string> DriverCandidates() {
  const char* chosen = std::getenv("ONNXCL_OPENCL_LIBRARY");
  if (chosen != nullptr && *chosen != '\0') return absl::StrSplit(chosen, ':', absl::SkipEmpty());
  if (!kOnAndroid) return {kDesktopLibraries.begin(), kDesktopLibraries.end()};

  std::vector<std::string> candidates(kAndroidLibraries.begin(), kAndroidLibraries.end());
  for (const char* pattern : kAndroidFolders) {
    const std::string folder =
        absl::StrReplaceAll(pattern, {{"$LIB", sizeof(void*) == 8 ? "lib64" : "lib"}});
    for (const char* name : kAndroidLibraries) candidates.push_back(folder + name);
  }
  return candidates;
}

FunctionTable LoadDriver(Span<std::string> candidates) {
  std::string attempts;
  for (const std::string& name : candidates) {
    try {
      const FunctionTable table = FindFunctions(OpenLibrary(name));
      RequirePlatform(table);
      return table;
    } catch (const Error& error) {
      absl::StrAppend(&attempts, "\n  ", name, ": ", error.what());
    }
  }
  Fail(ErrorKind::kNoDevice, "no OpenCL device: no driver was found. Tried:", attempts,
       kOnAndroid ? ""
                  : "\nInstall the GPU's OpenCL driver, or PoCL (pocl-opencl-icd) to use the CPU.");
}

const FunctionTable& Driver() { return ProcessTable(); }

std::string DescribeStatus(cl_int status) {
  if (status == kForked) {
    return "OpenCL cannot be used in a process that was forked after its first use. Fork before "
           "that, or start a new program (in Python, multiprocessing's 'spawn' method)";
  }
  return absl::StrCat(StatusName(status), " (", status, ")");
}

void Check(cl_int status, const char* call) {
  if (status != CL_SUCCESS) Fail(ErrorKind::kDevice, call, " failed: ", DescribeStatus(status));
}

}  // namespace onnxcl::ocl
