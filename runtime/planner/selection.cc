#include "runtime/planner/selection.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "runtime/base/error.h"

namespace onnxcl::planner {

Choice Choice::Parse(const std::string& text) {
  const size_t colon = text.find(':');
  Choice choice{text.substr(0, colon)};
  if (colon == std::string::npos) return choice;
  for (const absl::string_view setting : absl::StrSplit(text.c_str() + colon + 1, ',')) {
    const size_t equals = setting.find('=');
    int value = 0;
    if (equals == absl::string_view::npos ||
        !absl::SimpleAtoi(setting.substr(equals + 1), &value)) {
      Fail(ErrorKind::kInvalidInput, "'", text, "' is not of the form NAME:key=number,...");
    }
    choice.parameters[std::string(setting.substr(0, equals))] = value;
  }
  return choice;
}

std::string Choice::ParameterText() const {
  return absl::StrJoin(parameters, ",", absl::PairFormatter("="));
}

std::string Choice::ToString() const {
  return parameters.empty() ? variant : absl::StrCat(variant, ":", ParameterText());
}

}  // namespace onnxcl::planner
