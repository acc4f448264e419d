#include "tools/onnx_run/command_line.h"

#include <CLI/CLI.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "runtime/base/error.h"
#include "tools/onnx_run/console.h"

namespace onnxcl::cli {
namespace {

// Adds options to one section of the help.
class Section {
 public:
  Section(CLI::App& app, const char* title) : app_(app), title_(title) {}

  void Flag(const char* name, bool& value, const char* help) {
    app_.add_flag(name, value, help)->group(title_);
  }
  // The last of several wins, so that a script's defaults can be overridden.
  template <typename T>
  CLI::Option* Value(const char* name, const char* placeholder, T& value, const char* help) {
    return app_.add_option(name, value, help)->type_name(placeholder)->group(title_)->take_last();
  }
  template <typename T>
  CLI::Option* Repeated(const char* name, const char* placeholder, std::vector<T>& values,
                        const char* help) {
    return Value(name, placeholder, values, help)->take_all()->allow_extra_args(false);
  }

 private:
  CLI::App& app_;
  const char* title_;
};

CLI::Validator AtLeast(double least) {
  const auto check = [least](const std::string& text) {
    const bool fits = std::strtod(text.c_str(), nullptr) >= least;
    return fits ? "" : absl::StrCat("'", text, "' is not a number of at least ", least);
  };
  return {check, ""};
}

CLI::Validator OneOf(const std::vector<std::string>& choices) {
  return CLI::IsMember(choices, CLI::ignore_case).description("");
}

void AddDeviceOptions(CLI::App& app, Arguments& to) {
  Section section(app, "Device");
  section.Value("--device", "gpu|cpu|INDEX|NAME", to.device,
                "Default: the best GPU, else a CPU device. 'reference' is the slow host reference");
  section.Value("--cache-dir", "DIR", to.cache_dir,
                "For programs and tuning results; default $XDG_CACHE_HOME/onnxcl");
  section.Flag("--no-cache", to.no_cache, "Read and write no cache");
  section.Value("--fallback", "reference|none", to.fallback, "What runs if no device is found")
      ->transform(OneOf({"reference", "none"}));
  section.Value("--slice-ms", "MS", to.slice_ms, "Cut longer launches; default a few on phones")
      ->check(AtLeast(0));
  section.Value("--priority", "low|normal|high", to.priority, "A hint for the driver")
      ->transform(OneOf({"low", "normal", "high"}));
  section.Value("--recorded-queues", "true|false", to.recorded_queues,
                "Replay runs that repeat; default on GPUs that can");
}

void AddModelOptions(CLI::App& app, ModelOptions& to) {
  // Options take effect in this order, so --precision overrides the file's.
  app.add_option_function<std::string>(
         "--precision-file", [&to](const std::string& path) { ApplyPrecisionFile(path, to); },
         "The precision and float32 nodes that 'compare --fix' found")
      ->type_name("FILE")
      ->group("Compilation")
      ->take_last();
  const auto set_precision = [&to](const std::string& name) {
    to.precision = ParsePrecision(name);
  };
  app.add_option_function<std::string>(
         "--precision", set_precision,
         "Default fp32; fp16 stores halves, fp16-fast multiplies them too")
      ->type_name(absl::StrJoin(PrecisionNames(), "|"))
      ->group("Compilation")
      ->take_last()
      ->transform(OneOf(PrecisionNames()));
  Section section(app, "Compilation");
  app.add_option_function<std::vector<std::string>>(
         "--fp32-node",
         [&to](const std::vector<std::string>& nodes) {
           to.fp32_nodes.insert(to.fp32_nodes.end(), nodes.begin(), nodes.end());
         },
         "Keep these ONNX nodes in float32")
      ->type_name("NAME|PATTERN")
      ->group("Compilation")
      ->take_all()
      ->allow_extra_args(false);
  section.Flag("--products-fit-half", to.products_fit_half,
               "Store products as halves even where an operand may be large");
  section.Value("--target", "NAME", to.target, "Plan for this GPU, such as Mali-G77");
  section.Value("--tuning-file", "FILE", to.tuning_file, "Instead of the one in the cache");
  section.Repeated("--variant", "NAME[:k=v,...]", to.forced_variants,
                   "Use this kernel variant wherever it applies");
  section.Repeated("--disable-pass", "NAME", to.disabled_passes,
                   "Leave out an optimisation, or 'all'");
  app.add_flag_callback(
         "--no-memory-reuse", [&to] { to.reuse_memory = false; },
         "Give every tensor its own memory")
      ->group("Compilation");
  section.Value("--flush-interval", "N", to.flush_interval, "Launches between queue flushes")
      ->check(AtLeast(0));

  Section limits(app, "Limits");
  for (CLI::Option* option : {
           limits.Value("--max-nesting", "N", to.limits.max_nesting, "Depth of subgraphs"),
           limits.Value("--max-rank", "N", to.limits.max_rank, "Axes of a tensor"),
           limits.Value("--max-nodes", "N", to.limits.max_nodes, "Nodes of the model"),
           limits.Value("--max-tensor-bytes", "N", to.limits.max_tensor_bytes, "Size of a tensor"),
           limits.Value("--max-loop-iterations", "N", to.limits.max_loop_iterations,
                        "Iterations of a Loop"),
       }) {
    option->check(AtLeast(0))->capture_default_str();
  }
  limits.Flag("--allow-newer-opsets", to.limits.allow_newer_opsets,
              "Run an unknown opset as the newest known, with a warning");
}

void AddInputOptions(CLI::App& app, Arguments& to) {
  Section section(app, "Inputs");
  section.Repeated("-i,--input", "[NAME=]FILE", to.inputs,
                   ".npy, .npz, .pb, PNG, JPEG, raw bytes, a folder, or a literal such as 16000");
  section.Repeated("--shape", "[NAME=]1x3x224x224", to.shapes, "Shape of a dynamic input");
  section.Repeated("--dim", "NAME=SIZE", to.dims, "Size of a named dimension")->delimiter(',');
  section.Value("--seed", "N", to.seed, "For generated inputs");

  Section images(app, "Images");
  images.Repeated("--mean", "R,G,B", to.image.mean, "Subtracted from pixels")->delimiter(',');
  images.Repeated("--std", "R,G,B", to.image.std, "Divides them next")->delimiter(',');
  images
      .Value("--pixel-range", "1|255", to.image.pixel_range,
             "White; default 255 for integer inputs or a mean above 1, else 1")
      ->check(AtLeast(1));
  images.Value("--layout", "nchw|nhwc", to.image.layout, "Where the shape leaves it open")
      ->transform(OneOf({"nchw", "nhwc"}));
  images.Flag("--bgr", to.image.bgr, "Blue first; --mean and --std follow that order");
  images.Flag("--crop", to.image.crop, "Cut off the edges instead of stretching");
}

void AddOutputOptions(CLI::App& app, Arguments& to) {
  Section section(app, "Outputs");
  section.Value("-o,--output-dir", "DIR", to.output_dir, "Write output_0.npy, output_1.npy, ...");
  section.Value("--output-format", "npy|pb", to.output_format, "Default npy")
      ->transform(OneOf({"npy", "pb"}));
}

void AddSummaryOptions(CLI::App& app, Arguments& to) {
  Section section(app, "Outputs");
  section.Value("--top", "K", to.top, "Show the K best classes")->check(AtLeast(1));
  section.Value("--labels", "FILE", to.labels, "Class names, one a line");
}

void AddInspectOptions(CLI::App& app, Arguments& to) {
  Section section(app, "What to show");
  section.Flag("--plan", to.plan, "The launches, the waits and the arena");
  section.Flag("--dump-ir", to.dump_ir, "The graph after lowering and after each pass");
  section
      .Value("--dump-kernels", "DIR", to.dump_kernels,
             "Write each program as --target itself would build it; implies --plan")
      ->check([](const std::string& folder) { return folder.empty() ? "needs a folder" : ""; });
}

void AddTestOptions(CLI::App& app, Arguments& to) {
  app.add_option("DIR", to.folders, "Searched recursively for model.onnx with test_data_set_N")
      ->required();
  Section section(app, "Bounds, instead of each folder's own");
  section.Value("--rel-l2", "X", to.rel_l2, "On each output's relative L2")->check(AtLeast(0));
  section.Value("--rtol", "X", to.rtol, "Relative, on each element")->check(AtLeast(0));
  section.Value("--atol", "X", to.atol, "Absolute, on each element")->check(AtLeast(0));
  app.add_flag("--layers", to.layers, "Check the layers that 'compare --save DIR --layers' stored");
}

void AddBenchOptions(CLI::App& app, Arguments& to) {
  Section section(app, "Timing");
  section.Value("--runs", "N", to.runs, "Timed runs")->check(AtLeast(1))->capture_default_str();
  section.Value("--warmup", "N", to.warmup, "Untimed runs after the first")
      ->check(AtLeast(0))
      ->capture_default_str();
  section.Flag("--no-transfer", to.no_transfer, "Leave inputs on the device; outputs are read");
  section.Flag("--profile", to.profile, "Time, FLOP/s and bytes/s of each launch");
  section.Value("--trace", "FILE", to.trace, "Write a Perfetto trace");
  section.Flag("--decode", to.decode, "Time a language model's prompt, then --runs tokens");
  section.Value("--prompt", "N", to.prompt, "With --decode: the prompt's tokens")
      ->check(AtLeast(1))
      ->capture_default_str();
}

void AddCompareOptions(CLI::App& app, Arguments& to) {
  Section section(app, "Comparison");
  section.Value("--rtol", "X", to.rtol, "Bound on relative L2; default 1e-4 in fp32, else 1e-2")
      ->check(AtLeast(0));
  section.Value("--atol", "X", to.atol, "Bound on the largest absolute error")->check(AtLeast(0));
  section.Value("--top", "K", to.top, "For top-k agreement; default 5")->check(AtLeast(1));
  section.Flag("--layers", to.layers, "Compare intermediate tensors too");
  section.Value("--report", "FILE.html", to.report, "Write a page; implies --layers");
  section.Value("--save", "DIR", to.save, "Write the reference as a folder for 'onnx-run test'");
  section.Value("--layer-budget", "MIB", to.layer_budget_mib, "For the layers that --save stores")
      ->check(AtLeast(0))
      ->capture_default_str();
  section.Value("--fix", "FILE", to.fix, "Find nodes to keep in float32, for --precision-file");
  section.Value("--budget", "SECONDS", to.fix_budget_seconds, "Time for --fix to shrink its set")
      ->check(AtLeast(0))
      ->capture_default_str();
  section.Value("--reference", "MODEL", to.reference_model,
                "The model for onnxruntime, such as the original of an edited one");
  section.Flag("--optimize-reference", to.optimize_reference,
               "Turn on onnxruntime's graph optimisation");
}

void AddTuneOptions(CLI::App& app, Arguments& to) {
  Section section(app, "Search");
  section.Value("--budget", "SECONDS", to.budget_seconds, "Time to spend")
      ->check(AtLeast(0))
      ->capture_default_str();
  section.Value("--candidates", "N", to.candidates, "Try at most this many for each problem")
      ->check(AtLeast(1));
}

void AddPrepareOptions(CLI::App& app, Arguments& to) {
  Section section(app, "What to prepare for");
  section
      .Repeated("--dim", "NAME=FIRST:LAST[:STEP]", to.dims,
                "Sizes of a dimension; also NAME=SIZE or NAME=A+B")
      ->delimiter(',');
  section.Repeated("-i,--input", "[NAME=]FILE", to.inputs,
                   "An input whose value decides what is compiled");
  section.Flag("--no-state", to.no_state, "Runs read a decoder's cache back to the host");
  section.Flag("--frames", to.frames, "Also the conversion of camera frames");
  section.Value("--tune", "SECONDS", to.tune_seconds, "First search for quicker kernels")
      ->check(AtLeast(0));
}

void AddSelfTestOptions(CLI::App& app, Arguments& to) {
  Section section(app, "Cases");
  section.Repeated("--filter", "TEXT", to.filters, "Run only those whose name holds this");
  section.Flag("--thorough", to.thorough, "Every problem in every type, and every tile");
  section.Value("--report", "FILE.json", to.report,
                "Also time the device, and write all that a bug report needs");
}

void AddOptions(CLI::App& app, unsigned groups, Arguments& to) {
  app.set_version_flag("--version", "onnx-run " ONNXCL_VERSION);
  app.add_flag("--json", to.json, "Print one JSON object");
  app.add_flag("-q,--quiet", to.quiet, "Print no progress or notes");
  if (groups & kModelPath) {
    app.add_option("MODEL", to.model, "An .onnx file, or a folder with model.onnx")->required();
  }
  if (groups & kInspectOptions) AddInspectOptions(app, to);
  if (groups & kTuneOptions) AddTuneOptions(app, to);
  if (groups & kPrepareOptions) AddPrepareOptions(app, to);
  if (groups & kSelfTestOptions) AddSelfTestOptions(app, to);
  if (groups & kTestOptions) AddTestOptions(app, to);
  if (groups & kBenchOptions) AddBenchOptions(app, to);
  if (groups & kCompareOptions) AddCompareOptions(app, to);
  if (groups & kInputOptions) AddInputOptions(app, to);
  if (groups & kOutputOptions) AddOutputOptions(app, to);
  if (groups & kSummaryOptions) AddSummaryOptions(app, to);
  if (groups & kDeviceOptions) AddDeviceOptions(app, to);
  if (groups & kModelOptions) AddModelOptions(app, to.model_options);
  if (groups & (kBenchOptions | kInspectOptions | kPrepareOptions)) {
    Section(app, "Compilation")
        .Repeated("--last-position", "OUTPUT", to.last_position, "Compute only its last position");
  }
}

// Options may come before the command, so this skips them and their values.
size_t FirstPositional(const std::vector<std::string>& words) {
  Arguments unused;
  CLI::App app;
  AddOptions(app, kRunsAModel | kOutputOptions | kSummaryOptions | kBenchOptions | kInspectOptions,
             unused);
  size_t index = 0;
  while (index < words.size() && words[index].starts_with('-')) {
    const CLI::Option* option = app.get_option_no_throw(words[index]);
    index += option != nullptr && option->get_items_expected_min() > 0 ? 2 : 1;
  }
  return index;
}

// Removes the command's name from `words`. Null if they name none.
const Command* ConsumeCommand(std::vector<std::string>& words) {
  const size_t index = FirstPositional(words);
  for (const Command& command : Commands()) {
    if (index >= words.size() || words[index] != command.name) continue;
    words.erase(words.begin() + static_cast<ptrdiff_t>(index));
    return &command;
  }
  return nullptr;
}

std::string Overview() {
  std::string text = "Runs ONNX models on any OpenCL device.\n\nCommands (each has --help):\n";
  for (const Command& command : Commands()) {
    absl::StrAppendFormat(&text, "  onnx-run %-10s%s\n", command.name, command.description);
  }
  return text;
}

void Parse(CLI::App& app, const std::vector<std::string>& words) {
  std::vector<std::string> reversed(words.rbegin(), words.rend());
  app.parse(reversed);
}

}  // namespace

const Command* ParseCommandLine(const std::vector<std::string>& words, Arguments& arguments) {
  std::vector<std::string> rest = words;
  const Command* named = ConsumeCommand(rest);
  const Command& command = named != nullptr ? *named : Commands().front();
  const std::string program =
      named != nullptr ? absl::StrCat("onnx-run ", named->name) : "onnx-run";
  CLI::App app(named != nullptr ? named->description : Overview(), program);
  app.get_formatter()->column_width(36);
  app.footer(
      "Exit status: 0 success, 1 a comparison or test failed, 2 bad usage, model or input,\n"
      "3 a device failure.");
  AddOptions(app, command.option_groups, arguments);
  try {
    Parse(app, rest);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return nullptr;
  } catch (const CLI::Error& error) {
    Fail(ErrorKind::kInvalidInput, error.what(), "; see '", program, " --help'");
  }
  return &command;
}

ModelOptions WithFlags(ModelOptions options, const std::vector<std::string>& flags) {
  if (flags.empty()) return options;
  CLI::App app;
  AddModelOptions(app, options);
  try {
    Parse(app, flags);
  } catch (const CLI::Error& error) {
    Fail(ErrorKind::kInvalidInput, "bad flags: ", error.what());
  }
  return options;
}

}  // namespace onnxcl::cli
