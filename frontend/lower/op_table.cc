#include "frontend/lower/op_table.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "frontend/lower/families.h"
#include "frontend/onnx_data.h"

namespace onnxcl::frontend {
namespace {

int LastOpset(const OpRow& row) { return row.until != 0 ? row.until : NewestOpset(row.domain); }

const char* RunsOn(const OpRow& row) {
  switch (row.kind) {
    case OpRow::Kind::kHost:
      return "host";
    case OpRow::Kind::kBookkeeping:
      return "bookkeeping";
    case OpRow::Kind::kControlFlow:
      return "control flow";
    default:
      return "device";
  }
}

}  // namespace

OpRow OpRow::Inputs(int count) const {
  OpRow row = *this;
  row.input_count = count;
  return row;
}

OpRow OpRow::Outputs(int count) const {
  OpRow row = *this;
  row.output_count = count;
  return row;
}

OpRow OpRow::In(std::string_view other_domain) const {
  OpRow row = *this;
  row.domain = other_domain;
  return row;
}

OpRow OpRow::Until(int last_opset) const {
  OpRow row = *this;
  row.until = last_opset;
  return row;
}

OpRow OpRow::WithStrings() const {
  OpRow row = *this;
  row.takes_strings = true;
  return row;
}

OpRow OpRow::CheckedBy(AttributeCheck attribute_check) const {
  OpRow row = *this;
  row.check = attribute_check;
  return row;
}

OpRow OpRow::PreparedBy(Preparation preparation) const {
  OpRow row = *this;
  row.prepare = preparation;
  return row;
}

OpRow OpRow::After(Lowering first, int count) const {
  OpRow row = *this;
  row.first_stage = first;
  row.staged_count = count;
  return row;
}

OpRow Device(std::string_view name, int since, Lowering lower, std::string_view attributes) {
  return {.name = name, .since = since, .attributes = attributes, .lower = lower};
}

OpRow Host(std::string_view name, int since, HostFunction run, std::string_view attributes) {
  return {.name = name,
          .since = since,
          .attributes = attributes,
          .kind = OpRow::Kind::kHost,
          .host = run};
}

OpRow TwoStages(std::string_view name, int since, Lowering first, int staged_count, Lowering second,
                std::string_view attributes) {
  return Device(name, since, second, attributes).After(first, staged_count);
}

const OpRows& AllOps() {
  static const OpRows rows = [] {
    OpRows all;
    for (const auto family : {
             ElementwiseOps,
             ActivationOps,
             CastOps,
             GeneratorOps,
             ViewOps,
             SlicingOps,
             GatherOps,
             ConvOps,
             PoolOps,
             MatMulOps,
             ReductionOps,
             NormOps,
             AttentionOps,
             MicrosoftAttentionOps,
             GroupQueryAttentionOps,
             HybridOps,
             ExpertOps,
             PackingOps,
             GgufOps,
             SequenceOps,
             ResizeOps,
             SamplingOps,
             RecurrentOps,
             SignalOps,
             EinsumOps,
             ScatterOps,
             OrderingOps,
             LossOps,
             RandomOps,
             QuantizedOps,
             StringOps,
             HostOps,
             MlOps,
         }) {
      const OpRows more = family();
      all.insert(all.end(), more.begin(), more.end());
    }
    return all;
  }();
  return rows;
}

const OpRow* FindOp(std::string_view domain, std::string_view name, int64_t opset, bool on_host) {
  static const auto by_name = [] {
    std::unordered_multimap<std::string_view, const OpRow*> index;
    for (const OpRow& row : AllOps()) index.emplace(row.name, &row);
    return index;
  }();
  const OpRow* other = nullptr;
  const auto [begin, end] = by_name.equal_range(name);
  for (auto entry = begin; entry != end; ++entry) {
    const OpRow& row = *entry->second;
    if (row.domain != domain || opset < row.since || opset > LastOpset(row)) continue;
    if ((row.kind == OpRow::Kind::kHost) == on_host) return &row;
    other = &row;
  }
  return other;
}

int NewestOpset(std::string_view domain) {
  if (domain == kOnnxDomain) return 29;
  if (domain == kMlDomain) return 5;
  return domain == kMicrosoftDomain || domain == kPreviewDomain || domain == kTrainingDomain ? 1
                                                                                             : 0;
}

std::vector<SupportedOperator> SupportedOperators() {
  std::map<std::pair<std::string_view, std::string_view>, SupportedOperator> merged;
  for (const OpRow& row : AllOps()) {
    const auto [entry, is_new] = merged.try_emplace(
        {row.domain, row.name}, SupportedOperator{std::string(row.domain), std::string(row.name),
                                                  row.since, LastOpset(row), RunsOn(row)});
    SupportedOperator& op = entry->second;
    op.first_opset = std::min(op.first_opset, row.since);
    op.last_opset = std::max(op.last_opset, LastOpset(row));
    // A host row beside a device row is only for strings.
    if (row.kind != OpRow::Kind::kHost) op.runs_on = RunsOn(row);
  }
  std::vector<SupportedOperator> operators;
  operators.reserve(merged.size());
  for (auto& [key, op] : merged) operators.push_back(std::move(op));
  return operators;
}

}  // namespace onnxcl::frontend
