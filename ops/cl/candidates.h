#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "ops/cl/emit_context.h"

namespace onnxcl::ops {

// The distinct legal choices that `complete`, as in Alternatives, makes of each change.
template <typename Complete>
std::vector<Choice> Completed(const std::string& variant, const std::vector<Parameters>& changes,
                              const Complete& complete) {
  std::vector<Choice> legal;
  for (const Parameters& change : changes) {
    const std::optional<Choice> choice = complete(Choice{variant, change});
    if (choice && std::ranges::count(legal, *choice) == 0) legal.push_back(*choice);
  }
  return legal;
}

}  // namespace onnxcl::ops
