#pragma once

#include <algorithm>
#include <cstring>

#include "onnxcl/onnxcl.h"
#include "runtime/base/error.h"

namespace onnxcl::c_api {

// Call in a catch block: keeps the message for onnxcl_last_error().
onnxcl_status StatusOfCurrentException() noexcept;

// The boundary that no exception crosses.
template <typename Body>
onnxcl_status Guard(Body body) noexcept {
  try {
    body();
    return ONNXCL_OK;
  } catch (...) {
    return StatusOfCurrentException();
  }
}

template <typename... Parts>
void CheckArgument(bool condition, const Parts&... message) {
  if (!condition) Fail(ErrorKind::kInvalidInput, message...);
}

template <typename T>
T* NotNull(T* pointer, const char* name) {
  CheckArgument(pointer != nullptr, "'", name, "' is null");
  return pointer;
}

// A struct that starts with its size, and may come from an earlier or later version. Null is zeros.
template <typename Struct>
Struct ReadStruct(const Struct* given, const char* name) {
  Struct whole = {};
  if (given == nullptr) return whole;
  CheckArgument(given->struct_size >= sizeof(given->struct_size), name, ".struct_size is not set");
  std::memcpy(&whole, given, std::min(given->struct_size, sizeof(whole)));
  return whole;
}

// Guard for functions that give a handle; make() returns a new one.
template <typename Handle, typename Make>
onnxcl_status Create(Handle** result, Make make) noexcept {
  return Guard([&] {
    *NotNull(result, "result") = nullptr;
    *result = make();
  });
}

}  // namespace onnxcl::c_api
