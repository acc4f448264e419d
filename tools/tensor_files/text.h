#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/tensor.h"

namespace onnxcl::files {

// Invalid characters become U+FFFD in both directions.
std::string ToUtf8(std::u32string_view characters);
std::u32string FromUtf8(std::string_view text);
// Without control characters, so that text from a file cannot drive a terminal or start a line.
std::string Printable(std::string_view text);

// Whether the bytes read as words or numbers in ASCII, saved as UTF-8 or UTF-16.
bool IsText(std::string_view bytes);
// One label a line, in UTF-8 or, with a byte order mark, UTF-16. Any line ending.
std::vector<std::string> ParseLabels(std::string_view bytes);
// "1x3x224x224", "1,3,224,224", "(1, 3, 224, 224)" or "scalar".
Extents ParseShape(std::string_view text);

}  // namespace onnxcl::files
