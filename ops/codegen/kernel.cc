#include "ops/codegen/kernel.h"

#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "cl_kernels/templates.h"
#include "ops/codegen/c_text.h"
#include "ops/codegen/hook.h"
#include "runtime/base/digest.h"
#include "runtime/base/error.h"
#include "runtime/cl/bundle.h"

namespace onnxcl::ops {
namespace {

using absl::StrCat;
using planner::Argument;
using std::string;

// The file that stands for `file` in this environment.
string Resolved(const CodeEnvironment& environment, const string& file) {
  absl::string_view name = file;
  if (!absl::ConsumePrefix(&name, "intrinsics/")) return file;
  for (const string& folder : environment.intrinsics_folders) {
    string own = StrCat(folder, "/", name);
    if (!KernelTemplate(own).empty()) return own;
  }
  return file;
}

// Appends a template. Each file that it includes is put in place at its first mention, even one
// that an #if leaves out.
void AppendTemplate(const CodeEnvironment& environment, const string& name,
                    std::set<string>& included, string& text) {
  const string file = Resolved(environment, name);
  if (!included.insert(file).second) return;
  std::string_view rest = KernelTemplate(file);
  ONNXCL_ASSERT(!rest.empty());
  constexpr std::string_view kInclude = "#include \"";
  for (size_t at = rest.find(kInclude); at != string::npos; at = rest.find(kInclude)) {
    text += rest.substr(0, at);
    rest.remove_prefix(at + kInclude.size());
    const size_t end = rest.find('"');
    AppendTemplate(environment, string(rest.substr(0, end)), included, text);
    rest.remove_prefix(end + 1);
  }
  text += rest;
}

Dim DistinctBytes(const Operand& operand) {
  Dim elements = 1;
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (!Same(operand.strides[axis], 0)) elements *= operand.shape[axis];
  }
  return elements * Bits(operand.dtype) / 8;
}

}  // namespace

string TemplateText(const CodeEnvironment& environment, const string& file) {
  std::set<string> included;
  string text;
  AppendTemplate(environment, file, included, text);
  return text;
}

Kernel::Kernel(CodeEnvironment& environment, planner::PlanBuilder& plan, string name)
    : environment_(environment), plan_(plan), name_(std::move(name)) {
  for (const char* part :
       {"DOUBLE", "HALF", "HALF_ARITHMETIC", "BYTES", "BIT_CODED_TYPES", "ERF"}) {
    Define(StrCat("USES_", part), 0);
  }
  Define("IN_CHAIN", 0);
}

void Kernel::Define(const string& name, const string& value) {
  (name.starts_with("USES_") ? aside_ : part()).defines[name] = value;
}
void Kernel::Define(const string& name, int64_t value) { Define(name, StrCat(value)); }

void Kernel::DefineForChains(const string& name, int64_t value) {
  aside_.defines[name] = StrCat(value);
}

void Kernel::DefineType(const string& name, DType dtype, int width) {
  NoteType(dtype);
  Define(name, ValueType(dtype));
  Define(name + "_V", ValueType(dtype, width));
}

void Kernel::DefineType(const string& name, DType dtype, int width, const ir::Numerics& numerics) {
  if (!numerics.is_half()) return DefineType(name, dtype, width);
  Define("USES_HALF_ARITHMETIC", 1);
  Define(name, HalfType());
  Define(name + "_V", HalfType(width));
}

void Kernel::NoteType(DType dtype) {
  if (dtype == DType::kFloat64) Define("USES_DOUBLE", 1);
  if (dtype == DType::kFloat16) Define("USES_HALF", 1);
  if (IsByte(dtype)) Define("USES_BYTES", 1);
  if (!HasVectorAccess(dtype)) Define("USES_BIT_CODED_TYPES", 1);
}

void Kernel::ForEnding(const std::function<void()>& add) {
  in_ending_ = true;
  add();
  in_ending_ = false;
}

string Kernel::NewName(const char* prefix) {
  return StrCat(in_ending_ ? "e" : "", prefix, part().name_count++);
}

string Kernel::Part::DefinesText() const {
  string text;
  for (const auto& [name, value] : defines)
    absl::StrAppend(&text, "#define ", name, " ", value, "\n");
  return text;
}

void Kernel::AddParameter(const string& type, const string& name, const Argument& argument) {
  signature_.Add(type, name, argument, in_ending_);
}

void Kernel::Value(const string& type, const string& name, Argument argument) {
  AddParameter(type, name, argument);
  parameters_.push_back(StrCat("const ", type, " ", name));
  arguments_.push_back(name);
}

void Kernel::Int(const string& name, Dim value) {
  Value("int", name, {Argument::Kind::kInt, value});
}

void Kernel::Long(const string& name, Dim value) {
  Value("long", name, {Argument::Kind::kLong, value});
}

void Kernel::Divisor(const string& name, Dim value) {
  Int(name, value);
  Value("uint2", name + "_divisor", {Argument::Kind::kDivisor, value});
}

void Kernel::Scalar(const string& name, const ir::ExprNode& constant) {
  Tensor value(constant.dtype == DType::kBool ? DType::kInt32 : constant.dtype, {});
  if (IsFloat(constant.dtype)) {
    value.SetDouble(0, constant.real);
  } else {
    value.SetInt(0, constant.integer);
  }
  Value(ValueType(constant.dtype), name,
        {.kind = Argument::Kind::kBits, .bits = value.GetBits(0), .size = Bits(value.dtype()) / 8});
}

void Kernel::Buffer(const string& name, const Operand& operand, bool written) {
  NoteType(operand.dtype);
  storages_[name] = operand.storage;
  const bool packed = IsPacked(operand.dtype);
  const string space = written ? "__global " : "__global const ";
  const string pointer = StrCat(space, StorageType(operand.dtype), "*");
  parameters_.push_back(StrCat(pointer, " ", name));
  arguments_.push_back(name);
  AddParameter(pointer, name,
               {.kind = Argument::Kind::kBuffer,
                .value = packed ? 0 : operand.offset * (Bits(operand.dtype) / 8),
                .storage = operand.storage,
                .written = written && operand.storage >= 0});
  if (operand.storage >= 0) launch_.bytes_moved += DistinctBytes(operand);
  if (packed) Int(name + "_first", operand.offset);
}

void Kernel::Input(const string& name, const Operand& operand) { Buffer(name, operand, false); }
void Kernel::Output(const string& name, const Operand& operand) { Buffer(name, operand, true); }

void Kernel::Image(const string& name, const Operand& operand, int64_t width, int64_t height) {
  AddParameter("__read_only image2d_t", name,
               {.kind = Argument::Kind::kImage,
                .value = width,
                .storage = operand.storage,
                .image_dtype = operand.dtype,
                .image_height = height});
  launch_.bytes_moved += DistinctBytes(operand);
}

void Kernel::Texels(const string& name, const Operand& operand) {
  NoteType(operand.dtype);
  const string type = "__read_only image1d_buffer_t";
  parameters_.push_back(StrCat(type, " ", name));
  arguments_.push_back(name);
  AddParameter(
      type, name,
      {.kind = Argument::Kind::kTexels, .storage = operand.storage, .image_dtype = operand.dtype});
  launch_.bytes_moved += DistinctBytes(operand);
  Int(name + "_first", operand.offset / 4);
}

string Kernel::FaultStatement() {
  if (!reports_faults_) {
    Output("fault", plan_.Fault());
    Value("int", "fault_number", {Argument::Kind::kLaunchNumber});
    reports_faults_ = true;
  }
  return "atomic_xchg(fault, fault_number);";
}

void Kernel::Load(const string& name, const Formula& formula, const Access& access) {
  part().hooks += WriteHook(*this, name, formula, nullptr, access);
}

void Kernel::Store(const string& name, const Formula& formula, const Operand& output,
                   const Access& access) {
  part().hooks += WriteHook(*this, name, formula, &output, access);
}

void Kernel::Offset(const string& name, const Operand& operand, const Axes& axes) {
  part().hooks += WriteOffsetHook(*this, name, operand, axes);
}

void Kernel::Launch(const planner::Choice& choice, Dim groups, int64_t group_size) {
  Launch(choice, {groups, 1, 1}, {group_size, 1, 1});
}

void Kernel::Launch(const planner::Choice& choice, std::array<Dim, 3> groups,
                    std::array<int64_t, 3> local) {
  Define("GROUP_SIZE", local[0] * local[1] * local[2]);
  launch_.packs_numbers = environment_.packs_numbers;
  const string ending =
      joins_family_
          ? Digest(ending_.DefinesText() + ending_.hooks + absl::StrJoin(parameters_, ","))
          : "";
  const std::optional<int> ending_number =
      joins_family_ ? std::optional(ocl::EndingNumber(ending)) : std::nullopt;
  const Signature::Text signature = signature_.Write(
      environment_.most_parameter_bytes, environment_.has_anchors, ending_number, launch_);
  string options = environment_.build_options;
  if (aside_.defines.contains("USES_OPENCL_C_2")) options += environment_.newest_language_option;
  string attribute =
      StrCat("__attribute__((reqd_work_group_size(", absl::StrJoin(local, ", "), ")))");
  // Else Intel's CPU runtime widens even this kernel across work-items, which can take a minute.
  if (local[0] * local[1] * local[2] == 1) attribute += " __attribute__((vec_type_hint(float4)))";
  if (register_limit_ > 0 && !environment_.register_limit_option.empty()) {
    // The assembler ignores the limit in kernels that state their size.
    attribute = StrCat("/* ", register_limit_, " registers */");
    absl::StrAppend(&options, " ", environment_.register_limit_option, register_limit_);
  }
  const string function = "run_" + absl::StrReplaceAll(name_, {{"/", "_"}});
  const bool has_family = !signature.shared.empty();
  const string family =
      has_family
          ? Digest(StrCat(function, attribute, body_.DefinesText(), body_.hooks, signature.shared))
          : "";
  // The kernel's own parameters say that already, and Oclgrind cannot run an inlined `restrict`.
  Define("ENDING_PARAMETERS", has_family
                                  ? absl::StrReplaceAll(signature.parameters, {{" restrict", ""}})
                                  : "PARAMETERS");
  Define("ENDING_ARGUMENTS", has_family ? signature.names : "ARGUMENTS");
  Define("BIND_ENDING", has_family ? "BIND_ARGUMENTS" : "");
  Define("KERNEL",
         StrCat("__kernel ", attribute, " void ", function, "(", signature.parameters, ")"));
  Define("BIND_ARGUMENTS", signature.bindings);
  Define("PARAMETERS", absl::StrJoin(parameters_, ", "));
  Define("ARGUMENTS", absl::StrJoin(arguments_, ", "));
  string text = aside_.DefinesText() + body_.DefinesText() + ending_.DefinesText();
  const string hooks = body_.hooks + ending_.hooks;

  auto& program = environment_.programs[text + hooks];
  if (program == nullptr) {
    std::set<string> included;
    AppendTemplate(environment_, "include/common.cl", included, text);
    for (const string& file : includes_) AppendTemplate(environment_, file, included, text);
    text += hooks;
    AppendTemplate(environment_, name_ + ".cl", included, text);
    program = std::make_shared<const ocl::ProgramSource>(
        ocl::ProgramSource{function, text, options, edit_binary_, family, ending});
  }
  launch_.program = program;
  launch_.groups = groups;
  launch_.local = local;
  launch_.variant = choice.variant;
  launch_.parameters = choice.ParameterText();
  plan_.Add(std::move(launch_));
}

}  // namespace onnxcl::ops
