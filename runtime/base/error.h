#pragma once

#include <stdexcept>
#include <string>

#include "absl/strings/str_cat.h"

namespace onnxcl {

enum class ErrorKind {
  kInvalidModel,
  kInvalidInput,  // Also bad usage and bad options.
  kUnsupported,
  kLimit,
  kDevice,
  kNoDevice,
  kCancelled,
  kInternal,
};

// The one failure type inside the runtime. The C API and onnx-run turn it into a status.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }
  Error WithContext(const std::string& context) const { return {kind_, context + ": " + what()}; }

 private:
  ErrorKind kind_;
};

template <typename... Parts>
[[noreturn]] void Fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, absl::StrCat(parts...));
}

}  // namespace onnxcl

// Macros, so that the message is built only on failure.
#define ONNXCL_REQUIRE(condition, ...) \
  ((condition) ? void() : ::onnxcl::Fail(::onnxcl::ErrorKind::kInvalidModel, __VA_ARGS__))
#define ONNXCL_SUPPORTED(condition, ...) \
  ((condition) ? void() : ::onnxcl::Fail(::onnxcl::ErrorKind::kUnsupported, __VA_ARGS__))
#define ONNXCL_ASSERT(condition) \
  ((condition) ? void()          \
               : ::onnxcl::Fail(::onnxcl::ErrorKind::kInternal, "internal error: " #condition))
