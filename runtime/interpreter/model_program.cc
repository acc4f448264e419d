#include "runtime/interpreter/model_program.h"

#include <fnmatch.h>

#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "frontend/import/import.h"
#include "runtime/base/error.h"
#include "runtime/base/tensor_limits.h"
#include "runtime/interpreter/host_tensors.h"
#include "runtime/interpreter/interpreter.h"
#include "runtime/interpreter/survey.h"

namespace onnxcl::interpreter {
namespace {

std::string FormatDeclared(const std::vector<DeclaredDim>& shape) {
  if (shape.empty()) return "scalar";
  return absl::StrJoin(shape, "x", [](std::string* text, const DeclaredDim& dim) {
    *text += dim.size >= 0      ? std::to_string(dim.size)
             : dim.name.empty() ? "?"
                                : "[" + dim.name + "]";
  });
}

bool Fits(const Extents& extents, const std::vector<DeclaredDim>& shape) {
  return std::equal(
      extents.begin(), extents.end(), shape.begin(), shape.end(),
      [](int64_t extent, const DeclaredDim& dim) { return dim.size < 0 || dim.size == extent; });
}

void CheckTensor(const Tensor& tensor, const ValueInfo& info, const Limits& limits) {
  if (tensor.dtype() != info.dtype) {
    Fail(ErrorKind::kInvalidInput, "input '", info.name, "' must be ", Name(info.dtype), ", not ",
         Name(tensor.dtype()));
  }
  // The shapes that exporters declare for the items of sequences are often those of just one.
  if (info.shape && !info.is_sequence && !Fits(tensor.extents(), *info.shape)) {
    Fail(ErrorKind::kInvalidInput, "input '", info.name, "' must have shape ",
         FormatDeclared(*info.shape), ", not ", FormatExtents(tensor.extents()));
  }
  try {
    CheckTensorLimits(tensor.dtype(), tensor.extents(), limits);
  } catch (const Error& error) {
    throw error.WithContext("input '" + info.name + "'");
  }
}

void CheckInput(const Datum& datum, const ValueInfo& info, const Limits& limits) {
  if (datum.kind == Datum::Kind::kNone && info.is_optional) return;
  if (datum.kind != (info.is_sequence ? Datum::Kind::kSequence : Datum::Kind::kTensor)) {
    Fail(ErrorKind::kInvalidInput, "input '", info.name, "' must be a ",
         info.is_sequence ? "sequence" : "tensor");
  }
  if (!info.is_sequence) CheckTensor(datum.tensor, info, limits);
  for (const Tensor& item : datum.items) CheckTensor(item, info, limits);
}

// Extents of one name vary together, and so, most likely, do unnamed ones on the same axis.
std::vector<SharedLabels> LabelInputs(const ModelInfo& info, const Limits& limits) {
  const std::vector<DeclaredDim> undeclared(limits.max_rank);
  std::map<std::pair<std::string, size_t>, Label> known;
  std::vector<SharedLabels> all;
  for (const ValueInfo& input : info.inputs) {
    Labels labels;
    for (const DeclaredDim& dim : input.shape && !input.is_sequence ? *input.shape : undeclared) {
      const size_t axis = dim.name.empty() ? labels.axes.size() : 0;
      labels.axes.push_back(
          dim.size >= 0 ? kFixed : known.try_emplace({dim.name, axis}, NewLabel()).first->second);
    }
    all.push_back(std::make_shared<const Labels>(std::move(labels)));
  }
  return all;
}

// Numbers the large constants in the model's order, so that no plan needs to hash them. Those that
// lie in the same bytes get the same number. Small ones are hashed, and so equal ones are held
// once.
SourceModel WithWeightIds(SourceModel model) {
  constexpr int64_t kMostHashedBytes = 4096;
  std::map<const std::byte*, int64_t> ids;
  for (SourceValue& value : model.values) {
    if (value.constant == nullptr || value.constant->byte_size() <= kMostHashedBytes) continue;
    auto weight = std::make_shared<Tensor>(*value.constant);
    weight->set_weight_id(ids.try_emplace(weight->data(), std::ssize(ids) + 1).first->second);
    value.constant = std::move(weight);
  }
  return model;
}

// The caller may change an output or free an input, so none shares memory with the other, or
// with the model.
Datum ForCaller(Held output) {
  if (output.is_fresh) return std::move(output.datum);
  for (Tensor& tensor : TensorsOf(output.datum)) {
    if (!tensor.on_device() && tensor.data() != nullptr) tensor = CopyOf(tensor);
  }
  return std::move(output.datum);
}

Error InFile(const Error& error, const std::string& path) {
  return path.empty() ? error : error.WithContext(path);
}

class InterpretedProgram final : public ModelProgram {
 public:
  InterpretedProgram(std::string path, Environment environment)
      : path_(std::move(path)),
        environment_(std::move(environment)),
        input_labels_(LabelInputs(info(), environment_.limits)) {}

  const ModelInfo& info() const override { return environment_.model.info; }

  std::unique_ptr<ModelProgram> Uncompiled() const override {
    return std::make_unique<InterpretedProgram>(path_, environment_);
  }

  std::vector<std::string> MatchNodes(Span<std::string> patterns) const override {
    if (patterns.empty()) return {};
    std::set<std::string> names;
    for (const auto& origin : environment_.model.origins) names.insert(origin->name);
    std::vector<std::string> matches;
    for (const std::string& pattern : patterns) {
      if (names.contains(pattern)) {
        matches.push_back(pattern);
        continue;
      }
      const size_t before = matches.size();
      for (const std::string& name : names) {
        if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) matches.push_back(name);
      }
      if (matches.size() > before) continue;
      Fail(ErrorKind::kInvalidInput, "the model has no node named '", pattern,
           "' to keep in float32; one without a name goes by its first output, and one in a "
           "function by CALL/NAME");
    }
    return matches;
  }

  std::vector<UnsupportedNode> FindUnsupported() const override {
    return interpreter::FindUnsupported(environment_);
  }

  std::vector<ValueInfo> InferOutputs() const override {
    return interpreter::InferOutputs(environment_);
  }

  std::vector<Datum> Run(Span<Datum> inputs, const std::vector<bool>& to_host,
                         ir::Backend& backend) const override {
    try {
      ONNXCL_ASSERT(to_host.size() == info().outputs.size());
      RequireSupported();
      std::vector<Datum> outputs;
      for (Held& output : Interpreter(environment_, cache_, backend)
                              .Run(environment_.model.graph, Checked(inputs), to_host, true)) {
        outputs.push_back(ForCaller(std::move(output)));
      }
      return outputs;
    } catch (const Error& error) {
      throw InFile(error, path_);
    }
  }

 private:
  void RequireSupported() const {
    if (info().unsupported.empty()) return;
    const UnsupportedNode& node = info().unsupported.front();
    Fail(ErrorKind::kUnsupported, "node '", node.name, "' (", node.op_type, "): ", node.reason);
  }

  std::vector<Held> Checked(Span<Datum> inputs) const {
    if (inputs.size() != info().inputs.size()) {
      Fail(ErrorKind::kInvalidInput, "the model takes ", info().inputs.size(), " inputs, not ",
           inputs.size());
    }
    std::vector<Held> held;
    held.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      CheckInput(inputs[i], info().inputs[i], environment_.limits);
      held.push_back({inputs[i], Role::kData, input_labels_[i]});
    }
    return held;
  }

  std::string path_;
  Environment environment_;
  std::vector<SharedLabels> input_labels_;
  mutable SegmentCache cache_;
};

}  // namespace

std::unique_ptr<ModelProgram> ModelProgram::Load(const ModelSource& source, const Limits& limits,
                                                 ir::Evaluator evaluator) {
  try {
    return std::make_unique<InterpretedProgram>(
        source.path,
        Environment{WithWeightIds(frontend::ImportModel(source, limits)), limits, evaluator});
  } catch (const Error& error) {
    throw InFile(error, source.path);
  }
}

}  // namespace onnxcl::interpreter
