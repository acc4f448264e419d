#pragma once

#include "frontend/lower/op_table.h"

namespace onnxcl::frontend {

// RoiAlign and MaxRoiPool, which SamplingOps includes.
OpRows RegionOps();

}  // namespace onnxcl::frontend
