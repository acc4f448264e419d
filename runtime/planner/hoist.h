#pragma once

#include "runtime/planner/plan.h"

namespace onnxcl::planner {

// Moves the launches whose results are the same in every run (weight packing, offset tables, large
// constant subgraphs) to Plan::preparation, and keys their results by how they are made.
void HoistConstantLaunches(Plan& plan);

}  // namespace onnxcl::planner
