#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "ops/codegen/formula.h"
#include "ops/codegen/signature.h"
#include "runtime/planner/selection.h"

namespace onnxcl::ops {

// What all kernels of one plan share. The target fills it.
struct CodeEnvironment {
  std::string build_options;
  // Added for a kernel that defines USES_OPENCL_C_2: without it a driver has only OpenCL C 1.2.
  std::string newest_language_option;
  int64_t most_parameter_bytes = 1024;
  bool has_exact_division = true;
  // Of the node being emitted; see exact_division.h.
  bool is_result_decisive = true;
  // Folders of cl_kernels, best first, whose files replace their namesakes in intrinsics/.
  std::vector<std::string> intrinsics_folders;
  // The build option that caps a work-item's registers, up to its number. Empty if there is none.
  std::string register_limit_option;
  // See Launch::packs_numbers.
  bool packs_numbers = false;
  // See Launch::anchors.
  bool has_anchors = false;
  std::unordered_map<std::string, std::shared_ptr<const ocl::ProgramSource>> programs;
};

// How a template addresses a formula's domain: one flat index for each group of axes (outermost
// first within a group), and `width` consecutive elements along the last group.
struct Access {
  Shape domain;
  std::vector<Axes> groups;
  int width = 1;
  // Every vector is complete and starts at a multiple of the width.
  bool whole = true;
  // The hook computes in `half`, and a load gives that. Its formula may only add, multiply and
  // clamp numbers and float16 operands, and a store's output must be float16.
  bool in_half = false;
};

// Makes one launch from a template in cl_kernels. Each call adds to the kernel's signature and to
// the launch's arguments at once, so the two cannot disagree. Anything that may differ between
// layers or input sizes should be an argument: defines make a new program.
//
// A template declares its kernel as `KERNEL { BIND_ARGUMENTS; ... }`. Its own functions can take
// every argument by declaring PARAMETERS and being passed ARGUMENTS.
class Kernel {
 public:
  // `name` is the file's path in cl_kernels, without ".cl".
  Kernel(CodeEnvironment& environment, planner::PlanBuilder& plan, std::string name);

  void Define(const std::string& name, const std::string& value);
  void Define(const std::string& name, int64_t value);
  // One that only code under IN_CHAIN reads, and which so keeps the kernel in its family.
  void DefineForChains(const std::string& name, int64_t value);
  // Defines `name` as the value type of `dtype`, and `name`_V as its vector of `width`.
  void DefineType(const std::string& name, DType dtype, int width = 1);
  // The same for a float type whose arithmetic is `half` if `numerics` asks for it.
  void DefineType(const std::string& name, DType dtype, int width, const ir::Numerics& numerics);
  void Int(const std::string& name, Dim value);
  // An int, for which QUOTIENT(x, name) is quick.
  void Divisor(const std::string& name, Dim value);
  void Long(const std::string& name, Dim value);
  void Scalar(const std::string& name, const ir::ExprNode& constant);
  // A pointer to the operand's first element, of its StorageType. For a packed type it is the
  // storage's start, and the int `name`_first numbers the element. Without a storage it is null.
  void Input(const std::string& name, const Operand& operand);
  void Output(const std::string& name, const Operand& operand);
  // The one Input that the template reads before AWAIT_INPUTS.
  void ReadsEarly(const std::string& name) { launch_.early_storage = storages_.at(name); }
  // A read-only image2d_t over a whole constant temporary. Only the kernel function sees it.
  void Image(const std::string& name, const Operand& operand, int64_t width, int64_t height);
  // A read-only image1d_buffer_t over the operand's storage. The int `name`_first numbers the
  // operand's first texel.
  void Texels(const std::string& name, const Operand& operand);

  // name(i0, ..., count, fill): the formula's value. Lanes from `count` on are `fill`. If the
  // formula has a Result, it is one more argument before `count`.
  void Load(const std::string& name, const Formula& formula, const Access& access);
  // name(i0, ..., result, count): stores the formula's first `count` lanes. Without a Result in the
  // formula there is no `result`.
  void Store(const std::string& name, const Formula& formula, const Operand& output,
             const Access& access);
  // name(i): the operand's offset, in elements, at flat index i over `axes`.
  void Offset(const std::string& name, const Operand& operand, const Axes& axes);

  // What `add` gives the kernel is for its template's function `ending` alone.
  void ForEnding(const std::function<void()>& add);
  // Kernels that differ only in that are then built as one; see ProgramSource::family.
  void set_joins_family(bool joins) { joins_family_ = joins; }

  void set_flops(Dim flops) { launch_.flops = flops; }
  // Has an effect only where the environment has an option for it.
  void set_register_limit(int registers) { register_limit_ = registers; }
  void set_outgrows_chains(bool outgrows) { launch_.outgrows_chains = outgrows; }
  // See ProgramSource::edit_binary.
  void set_binary_editor(std::string (*edit)(std::string)) { edit_binary_ = edit; }
  // One-dimensional, since the other axes are short on some devices.
  void Launch(const planner::Choice& choice, Dim groups, int64_t group_size);
  void Launch(const planner::Choice& choice, std::array<Dim, 3> groups,
              std::array<int64_t, 3> local);

  // For hooks: a name that no other argument has.
  std::string NewName(const char* prefix);
  // For hooks: the statement that reports a bad index.
  std::string FaultStatement();
  void NoteType(DType dtype);
  const CodeEnvironment& environment() const { return environment_; }
  // Gives the hooks and the template a file of cl_kernels.
  void Include(const std::string& file) { includes_.insert(file); }

 private:
  // The ending's, or the rest.
  struct Part {
    std::map<std::string, std::string> defines;
    std::string hooks;
    int name_count = 0;

    std::string DefinesText() const;
  };

  Part& part() { return in_ending_ ? ending_ : body_; }
  void AddParameter(const std::string& type, const std::string& name,
                    const planner::Argument& argument);
  void Value(const std::string& type, const std::string& name, planner::Argument argument);
  void Buffer(const std::string& name, const Operand& operand, bool written);

  CodeEnvironment& environment_;
  planner::PlanBuilder& plan_;
  std::string name_;
  planner::Launch launch_;
  Part body_;
  Part ending_;
  // The defines that bring in parts of include/common.cl, and those for chains.
  Part aside_;
  bool in_ending_ = false;
  bool joins_family_ = false;
  std::set<std::string> includes_;
  Signature signature_;
  std::vector<std::string> parameters_;
  std::vector<std::string> arguments_;
  std::map<std::string, int> storages_;
  int register_limit_ = 0;
  bool reports_faults_ = false;
  std::string (*edit_binary_)(std::string) = nullptr;
};

// A file of cl_kernels, with those that it includes.
std::string TemplateText(const CodeEnvironment& environment, const std::string& file);

// The trailing `axes` that every operand of the formula, and `output` if not null, steps through as
// one axis.
Axes InnermostRun(const Formula& formula, const Operand* output, const Shape& domain,
                  const Axes& axes);

}  // namespace onnxcl::ops
