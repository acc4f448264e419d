#include "tools/onnx_run/inputs.h"

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "runtime/base/error.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/input_files.h"
#include "tools/tensor_files/text.h"

namespace onnxcl::cli {
namespace {

using NamedSizes = std::map<std::string, int64_t>;

std::set<std::string> DimensionNames(const std::vector<ValueInfo>& inputs) {
  std::set<std::string> names;
  for (const ValueInfo& input : inputs) {
    for (const DeclaredDim& dim : input.shape.value_or(std::vector<DeclaredDim>())) {
      if (dim.size < 0 && !dim.name.empty()) names.insert(dim.name);
    }
  }
  return names;
}

NamedSizes ParseDims(const std::vector<std::string>& texts, const std::vector<ValueInfo>& inputs) {
  const std::set<std::string> known = DimensionNames(inputs);
  NamedSizes sizes;
  for (const std::string& text : texts) {
    const size_t equals = text.rfind('=');
    const std::string name = text.substr(0, equals);
    if (equals == std::string::npos || !absl::SimpleAtoi(text.substr(equals + 1), &sizes[name]) ||
        sizes[name] < 0) {
      Fail(ErrorKind::kInvalidInput, "--dim ", text, ": write NAME=SIZE, as in batch=8");
    }
    if (known.contains(name)) continue;
    Fail(ErrorKind::kInvalidInput, "--dim ", text, ": the inputs have no dimension named '", name,
         "'; they have ", known.empty() ? "none, so use --shape" : absl::StrJoin(known, ", "));
  }
  return sizes;
}

// Dimensions that share a name share a size, across inputs.
void LearnSizes(const ValueInfo& input, const Extents& extents, NamedSizes& sizes) {
  if (!input.shape || input.shape->size() != extents.size()) return;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const DeclaredDim& dim = (*input.shape)[axis];
    if (dim.size < 0 && !dim.name.empty()) sizes.emplace(dim.name, extents[axis]);
  }
}

void ApplySizes(const NamedSizes& sizes, std::vector<ValueInfo>& inputs) {
  for (ValueInfo& input : inputs) {
    if (!input.shape) continue;
    for (DeclaredDim& dim : *input.shape) {
      if (dim.size < 0 && sizes.contains(dim.name)) dim.size = sizes.at(dim.name);
    }
  }
}

void ApplyShape(const std::string& text, std::vector<ValueInfo>& inputs, NamedSizes& sizes) {
  const std::optional<size_t> named = FindNamePrefix(text, inputs);
  if (!named && text.find('=') != std::string::npos) {
    FailOnUnknownInput(text.substr(0, text.rfind('=')), inputs);
  }
  if (!named && inputs.size() != 1) {
    Fail(ErrorKind::kInvalidInput, "--shape ", text, ": name the input, as in NAME=", text);
  }
  ValueInfo& input = inputs[named.value_or(0)];
  const Extents extents = files::ParseShape(text.substr(named ? input.name.size() + 1 : 0));
  if (!files::MatchesDeclaredShape(extents, input)) {
    Fail(ErrorKind::kInvalidInput, "--shape ", text, ": input '", input.name, "' has the shape ",
         files::FormatDeclaredShape(input));
  }
  LearnSizes(input, extents, sizes);
  input.shape.emplace();
  for (const int64_t extent : extents) input.shape->push_back({.size = extent});
}

// Sets each size that is still unknown to 1, and adds the flag that sets it to `flags`.
Extents ExtentsToGenerate(const ValueInfo& input, std::set<std::string>& flags) {
  if (!input.shape) {
    Fail(ErrorKind::kInvalidInput, "input '", input.name, "' declares no shape; pass --shape ",
         input.name, "=SHAPE or --input ", input.name, "=FILE");
  }
  Extents extents;
  for (const DeclaredDim& dim : *input.shape) {
    extents.push_back(dim.size < 0 ? 1 : dim.size);
    if (dim.size >= 0) continue;
    const bool named = !dim.name.empty() && dim.name != "?";
    flags.insert(named ? "--dim " + dim.name + "=N" : "--shape " + input.name + "=SHAPE");
  }
  return extents;
}

// The standard distributions are avoided, as their values differ between libraries.
double RandomElement(const ValueInfo& input, std::mt19937_64& random) {
  if (IsFloat(input.dtype)) return static_cast<double>(random() >> 40) * 0x1p-24;
  if (input.dtype == DType::kBool) return 0;
  const int64_t highest = HighestInteger(input.dtype);
  if (input.index_bound > 0) {
    return static_cast<double>(random() % (std::min(input.index_bound - 1, highest) + 1));
  }
  // Wider integers are lengths, counts and rates, for which 1 is the safest guess.
  if (Bits(input.dtype) > 8) return 1;
  const int64_t lowest = LowestInteger(input.dtype);
  return static_cast<double>(lowest + static_cast<int64_t>(random() % (highest - lowest + 1)));
}

Tensor RandomTensor(const ValueInfo& input, const Extents& extents, uint64_t seed,
                    const Limits& limits) {
  const int64_t count = ElementCount(extents);
  const int64_t bytes = input.dtype == DType::kString ? count * int64_t{sizeof(std::string)}
                                                      : ByteSize(input.dtype, count);
  if (bytes > limits.max_tensor_bytes) {
    Fail(ErrorKind::kLimit, "input '", input.name, "' of shape ", FormatExtents(extents),
         " is too large: ", FormatBytes(bytes), " is past the limit (--max-tensor-bytes)");
  }
  std::mt19937_64 random(seed);
  const bool is_mask = absl::AsciiStrToLower(input.name).find("mask") != std::string::npos;
  Tensor tensor(input.dtype, extents);
  for (int64_t i = 0; i < count; ++i) {
    if (input.dtype == DType::kString) {
      tensor.mutable_string(i) = absl::StrCat(random() % 100);
    } else {
      tensor.SetDouble(i, is_mask ? 1 : RandomElement(input, random));
    }
  }
  return tensor;
}

void AnnounceGenerated(const std::set<std::string>& size_flags, uint64_t seed, Inputs& inputs) {
  if (inputs.generated.empty()) return;
  Note("generated random values (seed ", seed, ") for ", absl::StrJoin(inputs.generated, ", "));
  inputs.advice = "The inputs were generated. Pass real ones (a file, or a literal such as 16000):";
  for (const std::string& name : inputs.generated) {
    absl::StrAppend(&inputs.advice, " --input ", name, "=FILE");
  }
  if (size_flags.empty()) return;
  const std::string flags = absl::StrJoin(size_flags, " ");
  Note("unset dimensions are 1; set them with ", flags);
  absl::StrAppend(&inputs.advice, "\nUnset dimensions were 1. Set them with: ", flags);
}

}  // namespace

Inputs PrepareInputs(const ModelInfo& model, const Arguments& arguments) {
  std::vector<ValueInfo> declared = model.inputs;
  NamedSizes sizes = ParseDims(arguments.dims, declared);
  ApplySizes(sizes, declared);
  for (const std::string& text : arguments.shapes) ApplyShape(text, declared, sizes);
  ApplySizes(sizes, declared);

  const std::vector<std::optional<Datum>> given = ReadGivenInputs(declared, arguments);
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] && given[i]->kind == Datum::Kind::kTensor) {
      LearnSizes(declared[i], given[i]->tensor.extents(), sizes);
    }
  }
  ApplySizes(sizes, declared);

  Inputs inputs;
  std::set<std::string> size_flags;
  std::mt19937_64 seeds(arguments.seed);
  for (size_t i = 0; i < given.size(); ++i) {
    const ValueInfo& input = declared[i];
    const uint64_t seed = seeds();
    if (given[i] || input.is_optional) {
      inputs.values.push_back(given[i].value_or(Datum()));
      continue;
    }
    const Tensor tensor = RandomTensor(input, ExtentsToGenerate(input, size_flags), seed,
                                       arguments.model_options.limits);
    inputs.values.push_back(input.is_sequence ? Datum(std::vector{tensor}) : Datum(tensor));
    inputs.generated.push_back(input.name);
  }
  AnnounceGenerated(size_flags, arguments.seed, inputs);
  return inputs;
}

}  // namespace onnxcl::cli
