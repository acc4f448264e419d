#include "runtime/base/dim_node.h"

namespace onnxcl {
namespace {

// Expressions share their parts, so their full text can be exponentially long.
constexpr size_t kLongestText = 400;

// As in "2*batch*width+3".
template <typename AppendAtom>
void AppendTerms(const Polynomial& terms, std::string& text, const AppendAtom& append_atom) {
  for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
    const auto& [atoms, coefficient] = *term;
    if (term != terms.rbegin() && coefficient > 0) text += "+";
    const bool shows_coefficient = coefficient != 1 || atoms.empty();
    if (shows_coefficient) absl::StrAppend(&text, coefficient);
    for (size_t i = 0; i < atoms.size(); ++i) {
      if (i > 0 || shows_coefficient) text += "*";
      append_atom(atoms[i]);
    }
  }
}

}  // namespace

std::string Dim::ToString() const {
  std::string text;
  const auto append = [&](const auto& self, const DimNode* node, int64_t constant) -> void {
    if (text.size() > kLongestText) return;
    if (node == nullptr) return absl::StrAppend(&text, constant);
    if (node->kind == DimNode::Kind::kSymbol) return absl::StrAppend(&text, node->name);
    text += node->kind == DimNode::Kind::kBitCeil ? "bit_ceil(" : "(";
    if (node->kind == DimNode::Kind::kBitCeil) {
      self(self, node->numerator.node_, node->numerator.actual_);
    } else if (node->kind == DimNode::Kind::kQuotient) {
      self(self, node->numerator.node_, node->numerator.actual_);
      text += "/";
      self(self, node->denominator.node_, node->denominator.actual_);
    } else {
      AppendTerms(node->terms, text, [&](int atom) { self(self, &node->table->nodes[atom], 0); });
    }
    text += ")";
  };
  append(append, node_, actual_);
  return text.size() > kLongestText ? text.substr(0, kLongestText) + "..." : text;
}

}  // namespace onnxcl
