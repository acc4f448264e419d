#pragma once

#include <optional>

#include "ops/cl/emit_context.h"

namespace onnxcl::ops {

// What an Append stores in Site::output: for batch item b, `value` goes along `axis` from
// start + starts[b] on. The executor has checked that it fits, and has put the past in place.
struct NewEntries {
  explicit NewEntries(const Site& site);

  Formula value;
  Shape domain;
  int axis;
  Dim start;
  // Int32, with the cache's rank.
  std::optional<Operand> starts;
  // Entries past the end go on at the beginning.
  bool wraps;
};

void EmitAppend(const EmitContext& context, const Site& site);

}  // namespace onnxcl::ops
