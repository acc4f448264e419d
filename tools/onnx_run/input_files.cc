#include "tools/onnx_run/input_files.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/session.h"
#include "tools/onnx_run/test_data.h"
#include "tools/tensor_files/files.h"
#include "tools/tensor_files/numpy.h"
#include "tools/tensor_files/text.h"

namespace onnxcl::cli {
namespace {

bool HasSuffix(const std::string& path, Span<const char*> suffixes) {
  return std::any_of(suffixes.begin(), suffixes.end(),
                     [&](const char* suffix) { return absl::EndsWithIgnoreCase(path, suffix); });
}

// Hands each --input to the input that it names, or else to the next free one.
class InputReader {
 public:
  InputReader(const std::vector<ValueInfo>& inputs, const Arguments& arguments)
      : inputs_(inputs), arguments_(arguments), values_(inputs.size()) {}

  std::vector<std::optional<Datum>> ReadAll() {
    std::vector<std::string> unnamed;
    for (const std::string& text : arguments_.inputs) {
      if (const std::optional<size_t> index = FindNamePrefix(text, inputs_)) {
        Read(text.substr(inputs_[*index].name.size() + 1), index);
      } else if (absl::StrContains(text, '=') && !files::Exists(text)) {
        FailOnUnknownInput(text.substr(0, text.find('=')), inputs_);
      } else {
        unnamed.push_back(text);
      }
    }
    for (const std::string& text : unnamed) Read(text, std::nullopt);
    return std::move(values_);
  }

 private:
  void Read(const std::string& source, std::optional<size_t> index) {
    if (!index && files::IsFolder(source)) return ReadFolder(source);
    if (!files::Exists(source) && ReadLiteral(source, index ? *index : NextFree(source))) return;
    const std::string bytes = files::ReadFile(source);
    if (files::IsNpz(bytes) || HasSuffix(source, {".npz"})) return ReadNpz(source, bytes, index);
    Give(index ? *index : NextFree(source), source,
         [&](const ValueInfo& input, files::Notes& notes) {
           return Decode(source, bytes, input, notes);
         });
  }

  bool ReadLiteral(const std::string& text, size_t index) {
    if (HasSuffix(text, {".npy", ".npz", ".pb"})) return false;  // A mistyped path, not a string.
    const std::optional<Tensor> literal = Concerning("input '" + inputs_[index].name + "'", [&] {
      return files::FitLiteral(text, inputs_[index]);
    });
    if (literal) Give(index, text, [&](const ValueInfo&, files::Notes&) { return *literal; });
    return literal.has_value();
  }

  // Takes input_0.pb, input_1.npy, ..., from the first data set if the folder holds some.
  void ReadFolder(const std::string& folder) {
    const std::vector<std::string> sets = DataSets(folder);
    const std::string& set = sets.empty() ? folder : sets.front();
    bool found = false;
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const std::optional<std::string> path = FindInputFile(set, index);
      found = found || path;
      if (path && !values_[index]) Read(*path, index);
    }
    if (!found && !inputs_.empty()) {
      Fail(ErrorKind::kInvalidInput, "the folder '", set, "' holds no input_0.pb or input_0.npy");
    }
  }

  void ReadNpz(const std::string& path, const std::string& bytes, std::optional<size_t> wanted) {
    const std::vector<files::NamedTensor> arrays =
        Concerning(path, [&] { return files::ParseNpz(bytes, max_bytes()); });
    std::vector<std::string> unused;
    for (const files::NamedTensor& array : arrays) {
      std::optional<size_t> index = IndexOf(array.name);
      if (wanted) {
        index = index == wanted || arrays.size() == 1 ? wanted : std::nullopt;
      } else if (!index && (arrays.size() == 1 || array.name.starts_with("arr_"))) {
        index = NextFree(path);
      } else if (index && values_[*index]) {
        continue;  // A NAME= on the command line takes precedence.
      }
      if (!index) {
        unused.push_back(array.name);
        continue;
      }
      Give(*index, path, [&](const ValueInfo& input, files::Notes& notes) {
        return files::FitArray(array.tensor, input, notes);
      });
    }
    ReportUnused(path, unused, wanted);
  }

  // A misspelt name must not quietly leave an input to be generated.
  void ReportUnused(const std::string& path, const std::vector<std::string>& unused,
                    std::optional<size_t> wanted) const {
    if (unused.empty()) return;
    const std::string names = absl::StrJoin(unused, "', '");
    for (size_t index = 0; index < inputs_.size(); ++index) {
      if (values_[index] || (wanted && index != *wanted)) continue;
      Fail(ErrorKind::kInvalidInput, path, " has no array named '", inputs_[index].name,
           "', but holds '", names, "'; name the arrays after the model's inputs");
    }
    if (!wanted) Note(path, ": ignored '", names, "'");
  }

  Datum Decode(const std::string& path, const std::string& bytes, const ValueInfo& input,
               files::Notes& notes) const {
    if (files::IsNpy(bytes) || HasSuffix(path, {".npy"})) {
      return files::FitArray(files::ParseNpy(bytes), input, notes);
    }
    if (HasSuffix(path, {".pb"})) {
      Datum datum = ParseProto(bytes, input);
      if (datum.kind != Datum::Kind::kTensor) return datum;
      return files::FitArray(datum.tensor, input, notes);
    }
    const bool is_image = files::ImageFormat(bytes) != nullptr ||
                          HasSuffix(path, {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"});
    if (is_image && !HasSuffix(path, {".raw", ".bin"})) {
      return files::FitImage(files::DecodeImage(bytes, max_bytes()), input, arguments_.image,
                             notes);
    }
    if (HasSuffix(path, {".txt", ".csv", ".json", ".wav", ".pt", ".pth", ".pkl", ".onnx"})) {
      Fail(ErrorKind::kInvalidInput, "this kind of file is not read; save it with numpy.save");
    }
    // The bytes of a text are a fair input for a model that takes bytes.
    if (Bits(input.dtype) > 8 && !HasSuffix(path, {".raw", ".bin"}) && files::IsText(bytes)) {
      Fail(ErrorKind::kInvalidInput,
           "the file is text, which is not read; save it with numpy.save, ",
           "or name it .raw if it does hold raw ", Name(input.dtype));
    }
    return files::FitRawBytes(bytes, input, notes);
  }

  template <typename Make>
  void Give(size_t index, const std::string& source, const Make& make) {
    const ValueInfo& input = inputs_[index];
    const std::string subject = absl::StrCat("input '", input.name, "' (", source, ")");
    if (values_[index]) Fail(ErrorKind::kInvalidInput, subject, " is given twice");
    files::Notes notes;
    Datum value = Concerning(subject, [&] { return Datum(make(input, notes)); });
    if (input.is_sequence && value.kind == Datum::Kind::kTensor) {
      value = Datum(std::vector<Tensor>{value.tensor});
    }
    if (!notes.empty()) Note(subject, ": ", absl::StrJoin(notes, "; "));
    values_[index] = std::move(value);
  }

  std::optional<size_t> IndexOf(const std::string& name) const {
    for (size_t index = 0; index < inputs_.size(); ++index) {
      if (inputs_[index].name == name) return index;
    }
    return std::nullopt;
  }

  size_t NextFree(const std::string& source) const {
    for (size_t index = 0; index < values_.size(); ++index) {
      if (!values_[index]) return index;
    }
    Fail(ErrorKind::kInvalidInput, "too many inputs at '", source, "': the model takes ",
         inputs_.size());
  }

  int64_t max_bytes() const { return arguments_.model_options.limits.max_tensor_bytes; }

  const std::vector<ValueInfo>& inputs_;
  const Arguments& arguments_;
  std::vector<std::optional<Datum>> values_;
};

}  // namespace

std::optional<size_t> FindNamePrefix(const std::string& text,
                                     const std::vector<ValueInfo>& inputs) {
  std::optional<size_t> longest;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!text.starts_with(inputs[index].name + "=")) continue;
    if (!longest || inputs[index].name.size() > inputs[*longest].name.size()) longest = index;
  }
  return longest;
}

void FailOnUnknownInput(const std::string& name, const std::vector<ValueInfo>& inputs) {
  std::vector<std::string> names;
  for (const ValueInfo& input : inputs) names.push_back("'" + input.name + "'");
  Fail(ErrorKind::kInvalidInput, "the model has no input '", name, "'; it takes ",
       names.empty() ? "none" : absl::StrJoin(names, ", "));
}

std::vector<std::optional<Datum>> ReadGivenInputs(const std::vector<ValueInfo>& inputs,
                                                  const Arguments& arguments) {
  return InputReader(inputs, arguments).ReadAll();
}

}  // namespace onnxcl::cli
