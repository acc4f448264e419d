#include "runtime/bindings/c/status.h"

#include <new>
#include <string>

namespace onnxcl::c_api {
namespace {

std::string& LastError() {
  thread_local std::string message;
  return message;
}

onnxcl_status ToStatus(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalidModel:
      return ONNXCL_INVALID_MODEL;
    case ErrorKind::kInvalidInput:
      return ONNXCL_INVALID_ARGUMENT;
    case ErrorKind::kUnsupported:
      return ONNXCL_UNSUPPORTED;
    case ErrorKind::kLimit:
      return ONNXCL_LIMIT_EXCEEDED;
    case ErrorKind::kDevice:
      return ONNXCL_DEVICE_ERROR;
    case ErrorKind::kNoDevice:
      return ONNXCL_NO_DEVICE;
    case ErrorKind::kCancelled:
      return ONNXCL_CANCELLED;
    case ErrorKind::kInternal:
      break;
  }
  return ONNXCL_INTERNAL_ERROR;
}

onnxcl_status Record(onnxcl_status status, const char* message) noexcept {
  try {
    LastError() = message;
  } catch (const std::exception&) {
    LastError().clear();
  }
  return status;
}

}  // namespace

onnxcl_status StatusOfCurrentException() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return Record(ToStatus(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return Record(ONNXCL_LIMIT_EXCEEDED, "out of host memory");
  } catch (const std::exception& error) {
    return Record(ONNXCL_INTERNAL_ERROR, error.what());
  } catch (...) {
    return Record(ONNXCL_INTERNAL_ERROR, "unknown exception");
  }
}

}  // namespace onnxcl::c_api

const char* onnxcl_version() { return ONNXCL_VERSION; }

const char* onnxcl_last_error() { return onnxcl::c_api::LastError().c_str(); }
