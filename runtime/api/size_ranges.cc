#include "runtime/api/size_ranges.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "runtime/api/state_pairs.h"
#include "runtime/base/error.h"

namespace onnxcl::api {
namespace {

// A tensor on the device has fewer elements.
bool ParseSize(const std::string& text, int64_t& size) {
  return absl::SimpleAtoi(text, &size) && size >= 0 && size < int64_t{1} << 31;
}

std::string AxisName(const ValueInfo& input, size_t axis) {
  return absl::StrCat(input.name, ".shape[", axis, "]");
}

std::string NameOf(const ValueInfo& input, size_t axis) {
  const std::string& name = (*input.shape)[axis].name;
  return name.empty() || name == "?" ? AxisName(input, axis) : name;
}

bool IsMask(const ValueInfo& input) {
  return absl::StrContains(absl::AsciiStrToLower(input.name), "mask");
}

}  // namespace

class InputRanges::Reader {
 public:
  Reader(const ModelInfo& model, InputRanges& result) : model_(model), result_(result) {}

  void Read(Span<std::string> texts) {
    std::set<std::string> known;
    std::set<std::string> listed;
    for (const ValueInfo& input : model_.inputs) {
      for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
        if ((*input.shape)[axis].size >= 0) continue;
        known.insert({NameOf(input, axis), AxisName(input, axis)});
        listed.insert(NameOf(input, axis));
      }
    }
    for (const std::string& text : texts) {
      const size_t equals = text.rfind('=');
      if (equals == std::string::npos) FailOnText(text);
      const std::string name = text.substr(0, equals);
      if (!known.contains(name)) {
        Fail(ErrorKind::kInvalidInput, "the inputs have no dimension named '", name,
             "'; they have ", listed.empty() ? "none" : absl::StrJoin(listed, ", "));
      }
      values_[name] = text.substr(equals + 1);
    }
    AssumeDecoding();
  }

  std::vector<Sum> ShapeOf(const ValueInfo& input) {
    if (!input.shape || input.is_sequence) {
      Fail(ErrorKind::kInvalidInput, "input '", input.name,
           "' is a sequence or declares no shape, so preparing needs an example of it");
    }
    std::vector<Sum> shape;
    for (const DeclaredDim& dim : *input.shape) {
      const std::string name = ChosenName(input, shape.size());
      shape.push_back(dim.size >= 0 ? Sum{dim.size} : SumOf(name));
    }
    return shape;
  }

 private:
  [[noreturn]] static void FailOnText(const std::string& text) {
    Fail(ErrorKind::kInvalidInput, "'", text,
         "' is not NAME=SIZE, NAME=FIRST:LAST, NAME=FIRST:LAST:STEP or NAME=A+B, where A and B are "
         "numbers or dimensions with ranges");
  }

  std::string ChosenName(const ValueInfo& input, size_t axis) const {
    return values_.contains(AxisName(input, axis)) ? AxisName(input, axis) : NameOf(input, axis);
  }

  void Assume(const std::string& name, const std::string& value) {
    if (values_.emplace(name, value).second) result_.assumed_.push_back(name + "=" + value);
  }

  // A decoder's cache starts empty, and its mask covers the cache and the new tokens.
  void AssumeDecoding() {
    std::set<std::string> pasts;
    for (const StatePair pair : FindStatePairs(model_)) {
      const int axis = GrowingAxis(model_, pair);
      if (axis >= 0) pasts.insert(ChosenName(model_.inputs[pair.input], axis));
    }
    const auto tokens = std::ranges::find_if(model_.inputs, [](const ValueInfo& input) {
      return !IsMask(input) && input.shape && input.shape->size() > 1 && (*input.shape)[1].size < 0;
    });
    if (pasts.size() != 1 || tokens == model_.inputs.end()) return;
    const std::string& past = *pasts.begin();
    const std::string count = ChosenName(*tokens, 1);
    Assume(count, "1");
    const Sum most = SumOf(count);
    const int64_t longest = most.ranges.empty() ? 0 : result_.ranges_[most.ranges[0]].last;
    Assume(past, absl::StrCat("0:", std::max<int64_t>(most.constant + longest, 2)));
    for (const ValueInfo& input : model_.inputs) {
      if (!IsMask(input) || !input.shape || input.shape->empty()) continue;
      if (input.shape->back().size >= 0) continue;
      Assume(ChosenName(input, input.shape->size() - 1), absl::StrCat(past, "+", count));
    }
  }

  Sum SumOf(const std::string& name) {
    Assume(name, "1");
    if (const auto range = RangeOf(name)) return {0, {*range}};
    Sum sum;
    for (const absl::string_view part : absl::StrSplit(values_[name], '+')) {
      const std::string term(absl::StripAsciiWhitespace(part));
      int64_t number = 0;
      if (ParseSize(term, number)) {
        sum.constant += number;
      } else if (const auto range = values_.contains(term) ? RangeOf(term) : std::nullopt) {
        sum.ranges.push_back(*range);
      } else {
        FailOnText(name + "=" + values_[name]);
      }
    }
    return sum;
  }

  // Empty if its value is no size or range.
  std::optional<size_t> RangeOf(const std::string& name) {
    std::vector<std::string>& names = result_.names_;
    const size_t index = std::ranges::find(names, name) - names.begin();
    if (index < names.size()) return index;
    const std::vector<std::string> parts = absl::StrSplit(values_[name], ':');
    SizeRange range;
    if (parts.size() > 3 || !ParseSize(parts[0], range.first) ||
        !ParseSize(parts[parts.size() > 1 ? 1 : 0], range.last) ||
        (parts.size() == 3 && !ParseSize(parts[2], range.step)) || range.last < range.first ||
        range.step == 0) {
      return std::nullopt;
    }
    range.last -= (range.last - range.first) % range.step;
    names.push_back(name);
    result_.ranges_.push_back(range);
    return index;
  }

  const ModelInfo& model_;
  InputRanges& result_;
  std::map<std::string, std::string> values_;
};

InputRanges::InputRanges(const ModelInfo& model, Span<std::string> texts, Span<Datum> examples) {
  Reader reader(model, *this);
  reader.Read(texts);
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const bool has_example = i < examples.size() && examples[i].kind != Datum::Kind::kNone;
    shapes_.emplace_back();
    if (!has_example && !model.inputs[i].is_optional) shapes_[i] = reader.ShapeOf(model.inputs[i]);
  }
}

std::optional<Extents> InputRanges::ExtentsOf(size_t input, const Sizes& sizes) const {
  const std::optional<std::vector<Sum>>& shape = shapes_[input];
  if (!shape) return std::nullopt;
  Extents extents;
  for (const Sum& sum : *shape) {
    int64_t& extent = extents.emplace_back(sum.constant);
    for (const size_t range : sum.ranges) extent += sizes[range];
  }
  return extents;
}

std::string InputRanges::Describe(const Sizes& sizes) const {
  std::string text;
  for (size_t i = 0; i < sizes.size(); ++i) {
    absl::StrAppend(&text, i > 0 ? ", " : "", names_[i], "=", sizes[i]);
  }
  return text;
}

}  // namespace onnxcl::api
