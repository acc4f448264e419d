#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/ir/graph.h"

namespace onnxcl::planner {

// A kernel variant with values for its parameters.
struct Choice {
  std::string variant;
  std::map<std::string, int> parameters;

  // "NAME" or "NAME:key=value,..."; throws on other text.
  static Choice Parse(const std::string& text);
  std::string ToString() const;
  // "key=value,..."
  std::string ParameterText() const;
  int operator[](const std::string& parameter) const { return parameters.at(parameter); }
  bool operator==(const Choice& other) const = default;
};

// One decision between kernels.
struct Decision {
  const ir::Node* node;
  // Names the problem by its types and sizes; equal for layers that one result should serve.
  std::string key;
  Choice preferred;
  // The choices worth timing, all legal.
  std::function<std::vector<Choice>()> candidates;
};

// An answer that is not legal for the problem is ignored.
using Chooser = std::function<std::optional<Choice>(const Decision&)>;

}  // namespace onnxcl::planner
