#pragma once

#include <functional>
#include <vector>

#include "runtime/api/size_ranges.h"

namespace onnxcl::api {

// Looks for sizes that no compiled graph serves. Guards may be any comparison, so only trying a
// size tells. The ranges are cut into cells, each within one size class of every range. If the
// sizes are few, all are tried; otherwise each cell's corners, and samples until none is new.
class SizeSearch {
 public:
  // Tries the sizes, and says whether they needed a new graph.
  using Trial = std::function<bool(const Sizes&)>;

  // Throws kLimit if there are too many cells.
  explicit SizeSearch(const std::vector<SizeRange>& ranges);

  int64_t cells() const { return cells_; }
  bool is_exhaustive() const { return is_exhaustive_; }
  // Its smallest sizes come first.
  void Search(int64_t cell, const Trial& trial) const;

 private:
  // By range, then by class.
  std::vector<std::vector<SizeRange>> parts_;
  int64_t cells_ = 1;
  bool is_exhaustive_;
};

}  // namespace onnxcl::api
