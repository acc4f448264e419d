#pragma once

#include <optional>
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
    // For a kernel of a family: the parameters' names, and all that the rest of the family must
    // agree on. Else empty.
    std::string names;
    std::string shared;
  };

  // For a buffer, `type` is that of the pointer that `name` is bound to.
  void Add(std::string type, std::string name, const planner::Argument& argument,
           bool of_ending = false);

  // Fills in the arguments, as launch.packs_numbers asks. If they would take more than the device's
  // `most_bytes`, constants go into the text instead and equal sizes share an argument. Throws
  // kLimit if that is not enough. With an `ending_number` the kernel joins a family, if the
  // ending's parameters fit the room that each of those has.
  Text Write(int64_t most_bytes, bool has_anchors, std::optional<int> ending_number,
             planner::Launch& launch) const;

 private:
  struct Parameter {
    std::string type;
    std::string name;
    planner::Argument argument;
    bool of_ending = false;
  };
  class Writer;

  std::vector<Parameter> parameters_;
};

}  // namespace onnxcl::ops
