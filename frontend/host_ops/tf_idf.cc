#include <algorithm>
#include <map>

#include "frontend/host_ops/host_ops.h"

namespace onnxcl::frontend {
namespace {

using Gram = std::vector<std::string>;

// Maps each n-gram of the pool to its column in the output.
std::map<Gram, int64_t> ReadPool(const SourceNode& node, Span<int64_t> columns) {
  Gram pool = node.Strings("pool_strings");
  for (const int64_t item : node.Ints("pool_int64s")) pool.push_back(absl::StrCat(item));
  std::vector<int64_t> starts = node.Ints("ngram_counts");
  starts.push_back(std::ssize(pool));
  ONNXCL_REQUIRE(starts[0] >= 0 && std::ranges::is_sorted(starts),
                 "ngram_counts does not fit the pool");
  std::map<Gram, int64_t> grams;
  size_t next = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    for (int64_t first = starts[length - 1]; first + length <= starts[length]; first += length) {
      ONNXCL_REQUIRE(next < columns.size(), "ngram_indexes is shorter than the pool");
      grams.emplace(Gram(pool.begin() + first, pool.begin() + first + length), columns[next++]);
    }
  }
  return grams;
}

// The column of each n-gram found in a row, once for each time that it is found.
std::vector<int64_t> FindGrams(const SourceNode& node, const std::map<Gram, int64_t>& grams,
                               const Gram& row) {
  const int64_t shortest = node.Int("min_gram_length");
  const int64_t longest =
      std::min<int64_t>(node.Int("max_gram_length"), std::ssize(node.Ints("ngram_counts")));
  const int64_t most_skipped = std::min<int64_t>(node.Int("max_skip_count"), std::ssize(row));
  std::vector<int64_t> found;
  for (int64_t step = 1; step <= most_skipped + 1; ++step) {
    for (int64_t first = 0; first < std::ssize(row); ++first) {
      Gram gram;
      for (int64_t at = first; at < std::ssize(row) && std::ssize(gram) < longest; at += step) {
        gram.push_back(row[at]);
        const bool was_counted = gram.size() == 1 && step > 1;
        if (std::ssize(gram) < shortest || was_counted) continue;
        if (const auto entry = grams.find(gram); entry != grams.end()) {
          found.push_back(entry->second);
        }
      }
    }
  }
  return found;
}

}  // namespace

std::vector<Datum> TfIdfVectorizer(const SourceNode& node, Span<Datum> inputs) {
  const Tensor& x = RequiredTensor(inputs, 0);
  ONNXCL_REQUIRE(x.rank() <= 2, "the input must be a vector or a matrix");
  const std::string mode = node.String("mode");
  const std::vector<int64_t> columns = node.Ints("ngram_indexes");
  ONNXCL_REQUIRE(
      !columns.empty() && std::ranges::min(columns) >= 0 && std::ranges::max(columns) < INT32_MAX,
      "ngram_indexes is empty or out of range");
  const int64_t width = std::ranges::max(columns) + 1;
  const std::vector<float> weights = mode == "TF" ? std::vector<float>() : node.Floats("weights");
  ONNXCL_REQUIRE(weights.empty() || std::ssize(weights) >= width, "there are too few weights");
  const std::map<Gram, int64_t> grams = ReadPool(node, columns);

  const int64_t rows = x.rank() == 2 ? x.extents()[0] : 1;
  Tensor y = BoundedTensor(node, DType::kFloat32, {rows, width});
  for (int64_t row = 0; row < rows; ++row) {
    Gram items(x.size() / rows);
    for (int64_t i = 0; i < std::ssize(items); ++i) {
      items[i] = ElementKey(x, row * std::ssize(items) + i);
    }
    for (const int64_t column : FindGrams(node, grams, items)) {
      const int64_t position = row * width + column;
      const double weight = weights.empty() ? 1 : weights[column];
      y.SetDouble(position, mode == "IDF" ? weight : y.GetDouble(position) + weight);
    }
  }
  return {x.rank() == 2 ? y : y.Reshaped({width})};
}

}  // namespace onnxcl::frontend
