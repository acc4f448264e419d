#include <algorithm>

#include "ops/reference/primitives.h"

namespace onnxcl::reference {
namespace {

// An input of [batch, tokens, heads, size], as vectors.
class Heads {
 public:
  explicit Heads(const Tensor& tensor)
      : numbers_(tensor.ToDoubles()),
        count_(tensor.extents()[2]),
        size_(tensor.rank() > 3 ? tensor.extents()[3] : 1) {}

  int64_t count() const { return count_; }
  // Element `i` of the vector that serves `head` out of `heads`. `token` counts across the batch.
  double At(int64_t token, int64_t head, int64_t heads, int64_t i) const {
    return numbers_[(token * count_ + head * count_ / heads) * size_ + i % size_];
  }

 private:
  std::vector<double> numbers_;
  int64_t count_;
  int64_t size_;
};

}  // namespace

Numbers Compute(const Call& call, const ir::LinearAttentionOp& op) {
  const Heads q(call.inputs[0]);
  const Heads k(call.inputs[1]);
  const Heads v(call.inputs[2]);
  const Heads retention(call.inputs[4]);
  const Heads rate(call.inputs[5]);
  const int64_t tokens = call.inputs[0].extents()[1];
  const int64_t depth = call.inputs[0].extents()[3];
  const int64_t width = call.extents[1];
  const int64_t heads = v.count();
  const int64_t outputs = std::max(q.count(), heads);
  std::vector<double> states = call.inputs[3].ToDoubles();
  Numbers result(ElementCount(call.extents));

  // The columns of a state do not affect each other.
  const auto advance = [&](double* state, int64_t token, int64_t head, int64_t column) {
    double recalled = 0;
    for (int64_t i = 0; i < depth; ++i) {
      state[i * width] *= retention.At(token, head, heads, i);
      recalled += state[i * width] * k.At(token, head, heads, i);
    }
    double update = v.At(token, head, heads, column);
    if (op.delta) update = rate.At(token, head, heads, 0) * (update - recalled);
    for (int64_t i = 0; i < depth; ++i) state[i * width] += k.At(token, head, heads, i) * update;
    for (int64_t out = head * outputs / heads; out < (head + 1) * outputs / heads; ++out) {
      double sum = 0;
      for (int64_t i = 0; i < depth; ++i) sum += state[i * width] * q.At(token, out, outputs, i);
      result[(token * outputs + out) * width + column] = Real(sum * op.scale);
    }
  };

  const int64_t batch = call.inputs[0].extents()[0];
  for (int64_t step = 0; step < tokens; ++step) {
    for (int64_t matrix = 0; matrix < batch * heads; ++matrix) {
      for (int64_t column = 0; column < width; ++column) {
        advance(&states[matrix * depth * width + column], matrix / heads * tokens + step,
                matrix % heads, column);
      }
    }
    const int64_t place = std::ssize(result) - (tokens - step) * std::ssize(states);
    if (place >= batch * tokens * outputs * width) {
      std::ranges::transform(states, result.begin() + place, Real);
    }
  }
  return result;
}

}  // namespace onnxcl::reference
