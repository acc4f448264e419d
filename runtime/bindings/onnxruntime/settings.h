#pragma once

#include <map>
#include <set>
#include <string>

#include "runtime/bindings/onnxruntime/ort.h"

namespace onnxcl::provider {

// The options that a session gives the provider: keys of the C API, where semicolons separate the
// values of a key that may be repeated.
class Settings {
 public:
  // Throws on an unknown key or a bad value. `device` serves if the options name none.
  Settings(const OrtSessionOptions& session, const std::string& device);

  // For a part of the model that has these nodes.
  Options For(const std::set<std::string>& node_names) const;
  // Equal for settings that open the same device.
  std::string DeviceKey() const;
  const std::set<std::string>& fp32_nodes() const { return fp32_nodes_; }

 private:
  std::multimap<std::string, std::string> entries_;
  std::set<std::string> fp32_nodes_;
};

}  // namespace onnxcl::provider
