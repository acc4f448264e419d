#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/api/model.h"
#include "tools/onnx_run/json.h"
#include "tools/onnx_run/launches.h"
#include "tools/tensor_files/files.h"

// The reference's intermediate tensors, in the folder layers/ of a data set.
namespace onnxcl::cli {

struct SavedLayer {
  std::string name;
  // The ONNX nodes between earlier layers and this one.
  std::vector<std::string> nodes;
  // Otherwise only checksums are stored, which can be compared but cannot replace our value.
  bool is_whole = true;
  double rel_l2 = 0;
};

// For layers of these sizes in bytes: as many as the budget allows, spread along the run.
std::vector<bool> ChooseWholeLayers(const std::vector<int64_t>& sizes, double budget_bytes);
void AddSavedLayers(const std::string& data_set, const std::vector<SavedLayer>& layers,
                    const std::function<Tensor(const std::string& name)>& value_of,
                    files::OutputFiles& output);
// Removes what an earlier save left beyond the `count` layers of the latest.
void RemoveStaleLayers(const std::string& data_set, size_t count);
bool HasSavedLayers(const std::string& data_set);

struct BadLayer {
  std::string name;
  LayerWork work;
  double rel_l2 = 0;
  double bound = 0;
};

struct LayerCheck {
  size_t checked = 0;
  // In the order of the run.
  std::vector<BadLayer> bad;
};

// Runs with each whole layer put in place of ours, so that a layer answers for its own error.
LayerCheck CheckSavedLayers(const std::string& data_set, const std::vector<Datum>& inputs,
                            RunContext& context);
std::string Describe(const LayerCheck& check);
Json ToJson(const LayerCheck& check);

}  // namespace onnxcl::cli
