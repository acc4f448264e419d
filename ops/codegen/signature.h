#pragma once

#include <string>
#include <vector>

#include "runtime/planner/plan.h"

namespace onnxcl::ops {

// A kernel function's parameters, and the launch's arguments for them.
class Signature {
 public:
  struct Text {
    std::string parameters;
    // Statements that give each name its value, where it is not a parameter itself.
    std::string bindings;
  };

  // For a buffer, `type` is that of the pointer that `name` is bound to.
  void Add(std::string type, std::string name, const planner::Argument& argument);

  // Fills in the arguments, as launch.packs_numbers asks. If they would take more than the device's
  // `most_bytes`, constants go into the text instead and equal sizes share an argument. Throws
  // kLimit if that is not enough.
  Text Write(int64_t most_bytes, bool has_anchors, planner::Launch& launch) const;

 private:
  struct Parameter {
    std::string type;
    std::string name;
    planner::Argument argument;
  };
  class Writer;

  std::vector<Parameter> parameters_;
};

}  // namespace onnxcl::ops
