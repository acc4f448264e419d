#pragma once

#include <vector>

#include "runtime/ir/host_program.h"

namespace onnxcl::planner {

// A graph output that is an Append. Its storage is row-major but for the append's axis, which has
// room for `capacity` entries. Launches store only the new entries: the executor supplies the rest.
struct CacheUpdate {
  ir::AppendOp op;
  int output = 0;
  // The graph input, if op.has_past.
  int past = 0;
  // Among the results of CacheUpdates::starts, if op.has_starts.
  int starts = 0;
  Dim count;
  Dim capacity;
  ir::Origins origins;
};

struct CacheUpdates {
  explicit CacheUpdates(const ir::Graph& graph);

  std::vector<CacheUpdate> updates;
  ir::HostProgram starts;
  ir::Evaluator evaluator;
};

// A cache that grows gets room to do so.
Dim CapacityOf(const ir::Node& append);

}  // namespace onnxcl::planner
