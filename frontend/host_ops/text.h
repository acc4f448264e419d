#pragma once

#include <functional>
#include <string>

// Operations on UTF-8 text that need to know its characters.
namespace onnxcl::frontend {

// By Unicode's rules for single characters, which hold for most languages.
std::string ToLowerCase(const std::string& text);
std::string ToUpperCase(const std::string& text);
// Tells whether a whole text matches a pattern in RE2's syntax.
std::function<bool(const std::string&)> CompilePattern(const std::string& pattern);

}  // namespace onnxcl::frontend
