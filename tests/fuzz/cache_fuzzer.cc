// The program cache's files: only the very bytes that were written may be accepted.

#include "runtime/base/digest.h"
#include "runtime/cl/binary_store.h"
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnxcl;
  const std::string_view bytes = fuzz::AsText(data, size);
  const std::string key = Digest("");
  if (const auto binary = ocl::DecodeCacheFile(key, bytes)) {
    fuzz::Expect(ocl::EncodeCacheFile(key, *binary) == bytes);
  }
  if (size < 2) return 0;
  // No search finds a right digest, so also start from a whole file and damage that.
  std::string file = ocl::EncodeCacheFile(key, bytes);
  fuzz::Expect(ocl::DecodeCacheFile(key, file) == bytes);
  const size_t position = (data[0] * size_t{256} + data[1]) % file.size();
  fuzz::Expect(!ocl::DecodeCacheFile(key, file.substr(0, position)));
  file[position] ^= 1;
  fuzz::Expect(!ocl::DecodeCacheFile(key, file));
  return 0;
}
