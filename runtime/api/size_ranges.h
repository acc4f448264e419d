#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frontend/model_info.h"

namespace onnxcl::api {

// The sizes first, first + step, ... up to last, which is one of them.
struct SizeRange {
  int64_t count() const { return (last - first) / step + 1; }

  int64_t first = 1;
  int64_t last = 1;
  int64_t step = 1;
};

// A size from each range.
using Sizes = std::vector<int64_t>;

// The shapes that a model's inputs are to be prepared for.
class InputRanges {
 public:
  // Each text is NAME=SIZE, NAME=FIRST:LAST[:STEP] or NAME=A+B+..., a sum of names with ranges and
  // of numbers. NAME is a dimension's, or INPUT.shape[AXIS]. Inputs with an example get no shape.
  InputRanges(const ModelInfo& model, Span<std::string> texts, Span<Datum> examples);

  const std::vector<SizeRange>& ranges() const { return ranges_; }
  // What was taken for the dimensions that no text names, as such texts.
  const std::vector<std::string>& assumed() const { return assumed_; }
  // Empty for an input with an example, and for an optional one.
  std::optional<Extents> ExtentsOf(size_t input, const Sizes& sizes) const;
  // "batch=2, tokens=17".
  std::string Describe(const Sizes& sizes) const;

 private:
  struct Sum {
    int64_t constant = 0;
    std::vector<size_t> ranges;
  };
  class Reader;

  std::vector<SizeRange> ranges_;
  std::vector<std::string> names_;
  std::vector<std::string> assumed_;
  std::vector<std::optional<std::vector<Sum>>> shapes_;
};

}  // namespace onnxcl::api
