#include "frontend/host_ops/host_ops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "frontend/lower/families.h"
#include "runtime/base/tensor_limits.h"

// Ops that are serial by nature.
namespace onnxcl::frontend {
namespace {

struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;

  float Area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

Box ReadBox(const Tensor& boxes, int64_t index, bool is_centered) {
  Box box = {};
  for (const int axis : {0, 1}) {
    const auto first = static_cast<float>(boxes.GetDouble(index * 4 + axis));
    const auto second = static_cast<float>(boxes.GetDouble(index * 4 + axis + 2));
    box.low[axis] = is_centered ? first - second / 2 : std::min(first, second);
    box.high[axis] = is_centered ? first + second / 2 : std::max(first, second);
  }
  return box;
}

float IntersectionOverUnion(const Box& a, const Box& b) {
  float shared = 1;
  for (const int axis : {0, 1}) {
    const float side = std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]);
    if (side <= 0) return 0;
    shared *= side;
  }
  return shared / (a.Area() + b.Area() - shared);
}

double ScalarOr(Span<Datum> inputs, size_t index, double fallback) {
  const Tensor* tensor = OptionalTensor(inputs, index);
  return tensor != nullptr && tensor->size() > 0 ? tensor->GetDouble(0) : fallback;
}

// The boxes of one class that score above the threshold, best first.
std::vector<int64_t> RankBoxes(const Tensor& scores, int64_t row, double threshold) {
  const int64_t count = scores.extents()[2];
  std::vector<std::pair<double, int64_t>> candidates;
  for (int64_t box = 0; box < count; ++box) {
    const double score = scores.GetDouble(row * count + box);
    if (score > threshold) candidates.emplace_back(-score, box);
  }
  std::ranges::sort(candidates);
  std::vector<int64_t> order;
  for (const auto& candidate : candidates) order.push_back(candidate.second);
  return order;
}

std::vector<Datum> NonMaxSuppression(const SourceNode& node, Span<Datum> inputs) {
  const Tensor& boxes = RequiredTensor(inputs, 0);
  const Tensor& scores = RequiredTensor(inputs, 1);
  ONNXCL_REQUIRE(scores.rank() == 3 &&
                     (boxes.extents() == Extents{scores.extents()[0], scores.extents()[2], 4}),
                 "boxes of ", FormatExtents(boxes.extents()), " do not fit scores of ",
                 FormatExtents(scores.extents()));
  const double most = ScalarOr(inputs, 2, 0);
  const double overlap = ScalarOr(inputs, 3, 0);
  const bool is_centered = node.Flag("center_point_box");
  const int64_t classes = scores.extents()[1];
  const int64_t count = scores.extents()[2];
  std::vector<int64_t> selected;
  for (int64_t row = 0; row * count < scores.size(); ++row) {
    std::vector<Box> kept;
    for (const int64_t index : RankBoxes(scores, row, ScalarOr(inputs, 4, -INFINITY))) {
      if (static_cast<double>(kept.size()) >= most) break;
      const Box box = ReadBox(boxes, row / classes * count + index, is_centered);
      const auto hides = [&](const Box& other) {
        return IntersectionOverUnion(box, other) > overlap;
      };
      if (std::ranges::any_of(kept, hides)) continue;
      kept.push_back(box);
      selected.insert(selected.end(), {row / classes, row % classes, index});
    }
  }
  return {Tensor::FromInts(DType::kInt64, {std::ssize(selected) / 3, 3}, selected)};
}

// NaN is the largest.
bool ElementLess(const Tensor& x, int64_t a, int64_t b) {
  if (x.dtype() == DType::kString) return x.string(a) < x.string(b);
  if (x.dtype() == DType::kUInt64) return x.GetBits(a) < x.GetBits(b);
  if (!IsFloat(x.dtype())) return x.GetInt(a) < x.GetInt(b);
  return std::isnan(x.GetDouble(b)) ? !std::isnan(x.GetDouble(a)) : x.GetDouble(a) < x.GetDouble(b);
}

// A tensor as a list of slices along one axis.
class Slices {
 public:
  Slices(Tensor tensor, int axis)
      : tensor_(std::move(tensor)),
        axis_(axis),
        count_(tensor_.extents()[axis]),
        inner_(ElementCount(Span<int64_t>(tensor_.extents()).subspan(axis + 1))),
        slice_size_(count_ == 0 ? 0 : tensor_.size() / count_) {}

  bool Less(int64_t a, int64_t b) const {
    for (int64_t i = 0; i < slice_size_; ++i) {
      if (ElementLess(tensor_, Position(a, i), Position(b, i))) return true;
      if (ElementLess(tensor_, Position(b, i), Position(a, i))) return false;
    }
    return false;
  }

  // The indices of each set of equal slices, with the sets in ascending order.
  std::vector<std::vector<int64_t>> Group() const {
    std::vector<int64_t> order(count_);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return Less(a, b); });
    std::vector<std::vector<int64_t>> groups;
    for (const int64_t index : order) {
      if (groups.empty() || Less(groups.back()[0], index)) groups.emplace_back();
      groups.back().push_back(index);
    }
    return groups;
  }

  Tensor Take(Span<int64_t> indices) const {
    Extents extents = tensor_.extents();
    extents[axis_] = std::ssize(indices);
    Slices taken(Tensor(tensor_.dtype(), extents), axis_);
    for (int64_t slice = 0; slice < taken.count_; ++slice) {
      for (int64_t i = 0; i < slice_size_; ++i) {
        CopyElement(tensor_, Position(indices[slice], i), taken.tensor_, taken.Position(slice, i));
      }
    }
    return taken.tensor_;
  }

 private:
  int64_t Position(int64_t slice, int64_t element) const {
    return (element / inner_ * count_ + slice) * inner_ + element % inner_;
  }

  Tensor tensor_;
  int axis_;
  int64_t count_;
  int64_t inner_;
  int64_t slice_size_;
};

std::vector<Datum> Unique(const SourceNode& node, Span<Datum> inputs) {
  Tensor x = RequiredTensor(inputs, 0);
  if (!node.Has("axis")) x = x.Reshaped({x.size()});
  const int axis = ir::NormalizeAxis(node.Int("axis", 0), x.rank());
  Tensor inverse = BoundedTensor(node, DType::kInt64, {x.extents()[axis]});
  const Slices slices(x, axis);
  std::vector<std::vector<int64_t>> groups = slices.Group();
  if (!node.Flag("sorted", true)) std::ranges::sort(groups);
  std::vector<int64_t> firsts;
  std::vector<int64_t> counts;
  for (const std::vector<int64_t>& group : groups) {
    for (const int64_t index : group) inverse.SetInt(index, std::ssize(firsts));
    firsts.push_back(group[0]);
    counts.push_back(std::ssize(group));
  }
  const Extents extents = {std::ssize(groups)};
  return {slices.Take(firsts), Tensor::FromInts(DType::kInt64, extents, firsts), inverse,
          Tensor::FromInts(DType::kInt64, extents, counts)};
}

// Gaussian elimination with partial pivoting, in `size` rows of `width` elements. Gives the
// determinant of their leading square, and stops if that is 0.
double Eliminate(double* matrix, int64_t size, int64_t width) {
  const double* const end = matrix + size * width;
  double product = 1;
  for (int64_t step = 0; step < size; ++step) {
    double* top = matrix + step * width;
    double* pivot = top;
    for (double* row = top; row < end; row += width) {
      if (std::fabs(row[step]) > std::fabs(pivot[step])) pivot = row;
    }
    if (pivot[step] == 0) return 0;
    product *= pivot == top ? pivot[step] : -pivot[step];
    if (pivot != top) std::swap_ranges(top, top + width, pivot);
    for (double* row = top + width; row < end; row += width) {
      const double factor = row[step] / top[step];
      for (int64_t column = step; column < width; ++column) row[column] -= factor * top[column];
    }
  }
  return product;
}

const Tensor& SquareMatrices(Span<Datum> inputs) {
  const Tensor& x = RequiredTensor(inputs, 0);
  ONNXCL_REQUIRE(x.rank() >= 2 && x.extents().back() == x.extents()[x.rank() - 2],
                 "expected square matrices, not ", FormatExtents(x.extents()));
  return x;
}

// Eliminates beside an identity matrix, and then substitutes upwards.
std::vector<Datum> Inverse(const SourceNode& node, Span<Datum> inputs) {
  const Tensor& x = SquareMatrices(inputs);
  const int64_t size = x.extents().back();
  const int64_t width = 2 * size;
  Tensor y = BoundedTensor(node, x.dtype(), x.extents());
  for (int64_t start = 0; start < x.size(); start += size * size) {
    std::vector<double> rows(size * width);
    for (int64_t i = 0; i < size * size; ++i)
      rows[i / size * width + i % size] = x.GetDouble(start + i);
    for (int64_t row = 0; row < size; ++row) rows[row * width + size + row] = 1;
    Eliminate(rows.data(), size, width);
    for (int64_t i = size * size - 1; i >= 0; --i) {
      const int64_t row = i / size;
      const int64_t column = size + i % size;
      double& element = rows[row * width + column];
      for (int64_t below = row + 1; below < size; ++below) {
        element -= rows[row * width + below] * rows[below * width + column];
      }
      element /= rows[row * width + row];
      y.SetDouble(start + i, element);
    }
  }
  return {y};
}

std::vector<Datum> Det(const SourceNode& node, Span<Datum> inputs) {
  const Tensor& x = SquareMatrices(inputs);
  const Extents& extents = x.extents();
  const int64_t size = extents.back();
  std::vector<double> elements = x.ToDoubles();
  Tensor y = BoundedTensor(node, x.dtype(), {extents.begin(), extents.end() - 2});
  for (int64_t i = 0; i < y.size(); ++i) {
    y.SetDouble(i, Eliminate(elements.data() + i * size * size, size, size));
  }
  return {y};
}

}  // namespace

const Tensor* OptionalTensor(Span<Datum> inputs, size_t index) {
  if (index >= inputs.size() || inputs[index].kind == Datum::Kind::kNone) return nullptr;
  ONNXCL_REQUIRE(inputs[index].kind == Datum::Kind::kTensor, "input ", index, " must be a tensor");
  return &inputs[index].tensor;
}

const Tensor& RequiredTensor(Span<Datum> inputs, size_t index) {
  const Tensor* tensor = OptionalTensor(inputs, index);
  ONNXCL_REQUIRE(tensor != nullptr, "input ", index, " is missing");
  return *tensor;
}

void CopyElement(const Tensor& from, int64_t source, Tensor& to, int64_t target) {
  if (to.dtype() == DType::kString) {
    to.mutable_string(target) = from.string(source);
  } else {
    to.SetBits(target, from.GetBits(source));
  }
}

Tensor StringVector(std::vector<std::string> strings) {
  Tensor tensor(DType::kString, {std::ssize(strings)});
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.mutable_string(i) = std::move(strings[i]);
  return tensor;
}

std::string ElementKey(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::kString) return tensor.string(index);
  if (!IsFloat(tensor.dtype())) return absl::StrCat(tensor.GetInt(index));
  const double value = tensor.GetDouble(index);
  if (std::isnan(value)) return "nan";
  return absl::StrCat(value == 0 ? 0 : tensor.GetBits(index));
}

Tensor BoundedTensor(const SourceNode& node, DType dtype, Extents extents) {
  CheckTensorLimits(dtype, extents, node.limits);
  return {dtype, std::move(extents)};
}

StringWriter::StringWriter(const SourceNode& node, Extents extents)
    : tensor_(BoundedTensor(node, DType::kString, std::move(extents))),
      most_bytes_(node.limits.max_tensor_bytes) {}

void StringWriter::Set(int64_t index, std::string text) {
  bytes_ += std::ssize(text);
  if (bytes_ > most_bytes_) {
    Fail(ErrorKind::kLimit, "the text of a tensor is over the limit of ", most_bytes_, " bytes");
  }
  tensor_.mutable_string(index) = std::move(text);
}

OpRows HostOps() {
  return {
      Host("NonMaxSuppression", 10, NonMaxSuppression, "center_point_box").Inputs(5),
      Host("Unique", 11, Unique, "axis sorted").Outputs(4),
      Host("Det", 11, Det),
      Host("Inverse", 1, Inverse).In(kMicrosoftDomain),
      Host("TfIdfVectorizer", 9, TfIdfVectorizer,
           "max_gram_length max_skip_count min_gram_length mode=TF|IDF|TFIDF ngram_counts "
           "ngram_indexes pool_int64s pool_strings weights"),
  };
}

}  // namespace onnxcl::frontend
