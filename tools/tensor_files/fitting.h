#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/model_info.h"
#include "tools/tensor_files/image.h"

// Turns what people saved or typed into the tensor that a model input declares. Each change made on
// the way is added to `notes`; anything ambiguous throws Error.
namespace onnxcl::files {

using Notes = std::vector<std::string>;

struct ImageOptions {
  // One value, or one for each channel.
  std::vector<double> mean;
  std::vector<double> std;
  // The value of white; 0 chooses 255 for integer inputs and large means, else 1.
  double pixel_range = 0;
  // "nchw", "nhwc", or empty to tell from the input's shape.
  std::string layout;
  bool bgr = false;
  // Keeps the proportions and cuts off the edges, instead of stretching.
  bool crop = false;
};

// "{batch}x3x?x?", "scalar" or "any shape".
std::string FormatDeclaredShape(const ValueInfo& value);
// "float32", "sequence of float32", ...
std::string FormatDeclaredType(const ValueInfo& value);
bool MatchesDeclaredShape(const Extents& extents, const ValueInfo& input);

// Converts the type if no value is lost beyond rounding, and adds a missing batch axis.
Tensor FitArray(Tensor array, const ValueInfo& input, Notes& notes);
Tensor FitImage(Image image, const ValueInfo& input, const ImageOptions& options, Notes& notes);
// Little-endian elements of the input's type. One unknown size follows from their count.
Tensor FitRawBytes(std::string_view bytes, const ValueInfo& input, Notes& notes);
// "16000", "true" or "1,2,3"; a single value fills the input. Empty if `text` is no literal.
std::optional<Tensor> FitLiteral(const std::string& text, const ValueInfo& input);

}  // namespace onnxcl::files
