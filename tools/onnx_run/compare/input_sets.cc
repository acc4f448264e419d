#include "tools/onnx_run/compare/input_sets.h"

#include "runtime/base/error.h"
#include "tools/onnx_run/input_files.h"

namespace onnxcl::cli {
namespace {

std::vector<std::string> Samples(const std::string& folder) {
  if (FindInputFile(folder, 0)) return {folder};
  std::vector<std::string> samples = DataSets(folder);
  if (samples.empty()) samples = files::ListFolder(folder);
  if (samples.empty()) Fail(ErrorKind::kInvalidInput, "the folder '", folder, "' is empty");
  return samples;
}

}  // namespace

FolderSettings SettingsOfInputs(const Arguments& arguments) {
  for (const std::string& input : arguments.inputs) {
    if (!files::IsFolder(input)) continue;
    const bool is_data_set = files::BaseName(input).starts_with("test_data_set");
    return ReadFolderSettings(is_data_set ? files::Join(input, "..") : input);
  }
  return {};
}

std::vector<Inputs> PrepareInputSets(const ModelInfo& model, Arguments arguments) {
  // For each --input, what it says in each set; a single entry serves them all.
  std::vector<std::vector<std::string>> columns;
  size_t count = 1;
  for (const std::string& text : arguments.inputs) {
    const std::optional<size_t> named = FindNamePrefix(text, model.inputs);
    const std::string prefix = named ? model.inputs[*named].name + "=" : "";
    const std::string path = text.substr(prefix.size());
    auto& column = columns.emplace_back(files::IsFolder(path) ? Samples(path) : std::vector{path});
    for (std::string& sample : column) sample.insert(0, prefix);
    if (column.size() == 1) continue;
    if (count > 1 && column.size() != count) {
      Fail(ErrorKind::kInvalidInput, "the folder '", path, "' holds ", column.size(),
           " samples, but the one before it holds ", count);
    }
    count = column.size();
  }
  std::vector<Inputs> sets;
  for (size_t set = 0; set < count; ++set) {
    for (size_t i = 0; i < columns.size(); ++i) {
      arguments.inputs[i] = columns[i][set % columns[i].size()];
    }
    sets.push_back(PrepareInputs(model, arguments));
  }
  return sets;
}

}  // namespace onnxcl::cli
