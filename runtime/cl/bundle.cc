#include "runtime/cl/bundle.h"

#include <re2/re2.h>

#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"

namespace onnxcl::ocl {
namespace {

struct OwnNames {
  std::set<std::string> macros;
  std::set<std::string> declared;
};

OwnNames OwnNamesOf(const ProgramSource& source) {
  static const RE2 macro(R"(^#define (\w+))");
  static const RE2 declarations[] = {R"(^INLINE .*?\b([a-z]\w*)\()", R"(^typedef [^[]*\b(\w+)[[;])",
                                     R"(^} (\w+);)", R"(^DEFINE_\w+\((\w+),)"};
  OwnNames names{.macros = {}, .declared = {source.kernel_name}};
  int shared_depth = 0;
  for (const absl::string_view line : absl::StrSplit(source.text, '\n')) {
    if (shared_depth > 0 || absl::StartsWith(line, "#ifndef ONCE_")) {
      shared_depth += absl::StartsWith(line, "#if") - absl::StartsWith(line, "#endif");
      continue;
    }
    const re2::StringPiece text(line.data(), line.size());
    std::string name;
    if (RE2::PartialMatch(text, macro, &name)) names.macros.insert(name);
    for (const RE2& declaration : declarations) {
      if (RE2::PartialMatch(text, declaration, &name)) names.declared.insert(name);
    }
  }
  return names;
}

// From the part that has each ending. Moving what those have in common out of them would change
// which multiplications are fused with additions, and so the last bits.
std::string ChoiceOfEndings(const std::map<std::string, size_t>& parts) {
  std::string text = "switch (ending_number) {\n";
  for (const auto& [ending, part] : parts) {
    absl::SubstituteAndAppend(&text,
                              "case $0: MARK_PLACE($1); CALL_ENDING($2); MARK_PLACE($1); break;\n",
                              EndingNumber(ending), part, NameInBundle("ending", part));
  }
  return text + "}";
}

}  // namespace

int EndingNumber(const std::string& ending) { return std::stoi(ending.substr(0, 7), nullptr, 16); }

std::string NameInBundle(const std::string& name, size_t part) {
  return absl::StrCat(name, "_part", part);
}

Bundle BundleOf(Span<const ProgramSource*> parts) {
  Bundle bundle;
  std::string& text = bundle.source.text;
  std::map<std::string, size_t> endings;
  for (size_t number = 0; number < parts.size(); ++number) {
    const ProgramSource& part = *parts[number];
    OwnNames names = OwnNamesOf(part);
    for (const std::string& name : names.declared) {
      absl::StrAppend(&text, "#define ", name, " ", NameInBundle(name, number), "\n");
    }
    const bool has_kernel = part.family.empty() || number + 1 == parts.size() ||
                            parts[number + 1]->family != part.family;
    endings.emplace(part.ending, number);
    if (!has_kernel) {
      text += part.text.substr(0, part.text.rfind("\nKERNEL {"));
    } else if (endings.size() == 1) {
      text += part.text;
    } else {
      text += absl::StrReplaceAll(part.text, {{"CALL_ENDING(ending);", ChoiceOfEndings(endings)}});
    }
    text += "\n";
    names.macros.merge(names.declared);
    for (const std::string& name : names.macros) absl::StrAppend(&text, "#undef ", name, "\n");
    if (!has_kernel) continue;
    bundle.kernel_names.resize(number + 1, NameInBundle(part.kernel_name, number));
    endings.clear();
  }
  bundle.source.kernel_name = bundle.kernel_names.front();
  bundle.source.options = parts.front()->options;
  bundle.source.edit_binary = parts.front()->edit_binary;
  return bundle;
}

}  // namespace onnxcl::ocl
