#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/api/model.h"
#include "runtime/api/state_pairs.h"

namespace onnxcl {

// What a model carries from one run to the next, on its device. Runs with one state take turns.
class ModelState {
 public:
  // Without `pairs`, they are found by their names; it throws if there are none.
  explicit ModelState(std::shared_ptr<Model> model, std::vector<StatePair> pairs = {});
  // Moves no data: the two share their tensors until they go different ways.
  ModelState(const ModelState& other);
  ModelState& operator=(const ModelState&) = delete;

  const std::shared_ptr<Model>& model() const { return model_; }
  const std::vector<StatePair>& pairs() const { return pairs_; }

  // As RunContext::Run on a context of this model. The state supplies those of its inputs that are
  // kNone, and takes its outputs, which are kNone in the result. A failure leaves it as it was.
  std::vector<Datum> Run(RunContext& context, std::vector<Datum> inputs, RunOptions options = {});
  // The next run starts from zeros, and from caches without entries.
  void Reset();
  // Keeps the first `length` entries of each cache. Throws if there is other state.
  void Truncate(int64_t length);
  // The entries in the longest cache.
  int64_t length() const;
  // By pair; kNone before the first run.
  Datum Get(size_t index) const;

 private:
  struct Part {
    Datum value;
    // Where its entries lie, if it is a cache.
    int axis = -1;
    bool grows = false;
    // The model passed it on, as it does the keys and values of an encoder.
    bool is_unchanged = false;
  };

  Part Advanced(StatePair pair, const Tensor& before, Datum after) const;
  static int64_t LengthOf(const Part& part);

  std::shared_ptr<Model> model_;
  std::vector<StatePair> pairs_;
  mutable std::mutex mutex_;
  std::vector<Part> parts_;
};

}  // namespace onnxcl
