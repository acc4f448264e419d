#include "runtime/cl/bundle.h"

#include <re2/re2.h>

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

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

}  // namespace

std::string NameInBundle(const std::string& name, size_t part) {
  return absl::StrCat(name, "_part", part);
}

Bundle BundleOf(Span<const ProgramSource*> parts) {
  Bundle bundle;
  std::string& text = bundle.source.text;
  for (const ProgramSource* part : parts) {
    OwnNames names = OwnNamesOf(*part);
    const size_t number = bundle.kernel_names.size();
    for (const std::string& name : names.declared) {
      absl::StrAppend(&text, "#define ", name, " ", NameInBundle(name, number), "\n");
    }
    absl::StrAppend(&text, part->text, "\n");
    names.macros.merge(names.declared);
    for (const std::string& name : names.macros) absl::StrAppend(&text, "#undef ", name, "\n");
    bundle.kernel_names.push_back(NameInBundle(part->kernel_name, number));
  }
  bundle.source.kernel_name = bundle.kernel_names.front();
  bundle.source.options = parts.front()->options;
  bundle.source.edit_binary = parts.front()->edit_binary;
  return bundle;
}

}  // namespace onnxcl::ocl
