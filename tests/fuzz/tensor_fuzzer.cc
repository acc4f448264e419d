// Every reader of input files.

#include "frontend/onnx_data.h"
#include "tests/fuzz/fuzzer.h"
#include "tools/tensor_files/image.h"
#include "tools/tensor_files/numpy.h"
#include "tools/tensor_files/text.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnxcl;
  constexpr int64_t kMostBytes = 1 << 22;
  const std::string_view bytes = fuzz::AsText(data, size);
  fuzz::Accepts([&] { files::SerializeNpy(files::ParseNpy(bytes)); });
  if (files::IsNpz(bytes)) fuzz::Accepts([&] { files::ParseNpz(bytes, kMostBytes); });
  if (files::ImageFormat(bytes) != nullptr) {
    fuzz::Accepts([&] { files::DecodeImage(bytes, kMostBytes); });
  }
  fuzz::Accepts([&] { files::ParseLabels(bytes); });
  const Bytes message = {reinterpret_cast<const std::byte*>(data), size};
  for (const ValueInfo& info :
       {ValueInfo(), ValueInfo{.is_sequence = true}, ValueInfo{.is_optional = true}}) {
    fuzz::Accepts([&] { frontend::SerializeDatum(frontend::ParseDatum(message, info), info); });
  }
  return 0;
}
