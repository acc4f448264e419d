#pragma once

#include <onnxruntime_cxx_api.h>

#include <exception>
#include <string>
#include <vector>

#include "onnxcl/onnxcl.hpp"

// What all of the provider needs around onnxruntime's API.
namespace onnxcl::provider {

constexpr char kProviderName[] = "OpenCLExecutionProvider";

using Nodes = std::vector<Ort::ConstNode>;
using Values = std::vector<Ort::ConstValueInfo>;

inline OrtErrorCode ToErrorCode(onnxcl_status status) {
  if (status == ONNXCL_INVALID_ARGUMENT) return ORT_INVALID_ARGUMENT;
  if (status == ONNXCL_UNSUPPORTED) return ORT_NOT_IMPLEMENTED;
  // Python answers ORT_EP_FAIL by moving the whole session to the CPU.
  return status == ONNXCL_DEVICE_ERROR || status == ONNXCL_NO_DEVICE ? ORT_EP_FAIL : ORT_FAIL;
}

// The boundary that no exception crosses.
template <typename Body>
OrtStatus* Guard(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    return Ort::GetApi().CreateStatus(ToErrorCode(error.status()), error.what());
  } catch (const Ort::Exception& error) {
    return Ort::GetApi().CreateStatus(error.GetOrtErrorCode(), error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  }
}

inline void Log(const OrtLogger* logger, OrtLoggingLevel level, const std::string& message) {
  const Ort::Status ignored(
      Ort::GetApi().Logger_LogMessage(logger, level, message.c_str(), "onnxcl", 0, ""));
}

// Without the optional ones that are left out.
inline Values Present(Values values) {
  std::erase_if(values, [](Ort::ConstValueInfo value) { return value == nullptr; });
  return values;
}

// The node's inputs, and what its nested graphs read from outside them.
inline Values ReadsOf(Ort::ConstNode node) {
  Values values = node.GetInputs();
  for (const Ort::ConstValueInfo& value : node.GetImplicitInputs()) values.push_back(value);
  return Present(std::move(values));
}

}  // namespace onnxcl::provider
