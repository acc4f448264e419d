#include "runtime/executor/chain_program.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "runtime/base/error.h"
#include "runtime/cl/bundle.h"
#include "runtime/planner/plan_queries.h"

namespace onnxcl::executor {
namespace {

using absl::StrAppend;
using absl::StrCat;
using planner::Chaining;
using planner::Launch;
using std::string;

constexpr int64_t kFlopsPerByte = 8;

// Whatever its sizes, and for any launch of its program.
bool CanBeMember(const Chaining& chaining, const Launch& launch) {
  // Local arrays become pointers into the chain's memory, which single values cannot.
  static const RE2 local_value(R"(__local \w+ \w+;)");
  static const RE2 cooperation(R"(barrier\(|get_local_|get_group_id)");
  const auto is_image = [](const planner::Argument& argument) {
    return argument.storage >= 0 && argument.kind != planner::Argument::Kind::kBuffer;
  };
  const ocl::ProgramSource& source = *launch.program;
  if (launch.outgrows_chains || std::ranges::any_of(launch.arguments, is_image) ||
      absl::StrContains(source.options, "-cl-std") || RE2::PartialMatch(source.text, local_value)) {
    return false;
  }
  const int64_t size = launch.local[0];
  if (chaining.group_size == 1) return size == 1 || !RE2::PartialMatch(source.text, cooperation);
  return size % chaining.lockstep_items == 0 && size <= chaining.group_size;
}

// Takes each parameter from BUFFER(i) or NUMBER(i), and says how many there are of each.
string DefineCall(const string& function, const string& parameters) {
  std::vector<string> arguments = {"chain_place"};
  int buffers = 0;
  int numbers = 0;
  for (const absl::string_view parameter : absl::StrSplit(parameters, ", ")) {
    const auto has = [&](const char* text) { return absl::StrContains(parameter, text); };
    const auto number = [&] { return StrCat("NUMBER(", numbers++, ")"); };
    if (has("* anchor") || has(" spare")) {
      arguments.emplace_back("0");
    } else if (has("*")) {
      arguments.push_back(StrCat("BUFFER(", buffers++, ")"));
    } else if (has(" ulong16 ")) {
      std::vector<string> lanes(planner::kPackedNumbers);
      std::ranges::generate(lanes, number);
      arguments.push_back(StrCat("(ulong16)(", absl::StrJoin(lanes, ", "), ")"));
    } else {
      const char* conversion = has(" float ")    ? "as_float((uint)"
                               : has(" double ") ? "as_double("
                               : has(" uint2 ")  ? "as_uint2("
                                                 : "(";
      arguments.push_back(StrCat(conversion, number(), ")"));
    }
  }
  return StrCat("#define CALL_MEMBER ", function, "(", absl::StrJoin(arguments, ", "), ")\n",
                "#define BUFFER_COUNT ", buffers, "\n#define NUMBER_COUNT ", numbers, "\n");
}

// Moves the local arrays in `text` into the chain's memory, and gives their size.
string MoveLocalArrays(string& text) {
  static const RE2 array(
      R"(__local (\w+|JOIN\(\w+, \w+\)) (\w+)(\[[^]]*\])((?:\[[^]]*\])*)(?: __attribute__\(\(aligned\(\w+\)\)\))?;)");
  string bytes = "0";
  re2::StringPiece rest(text);
  for (string type, name, outer, inner;
       RE2::FindAndConsume(&rest, array, &type, &name, &outer, &inner);) {
    StrAppend(&bytes, " + LOCAL_ROOM(sizeof(", type, outer, inner, "))");
  }
  RE2::GlobalReplace(&text, array,
                     R"(__local \1 (*const \2)\4 = (__local \1 (*)\4)TAKE_LOCAL(sizeof(\1\3\4));)");
  return StrCat("(", bytes, ")");
}

// The kernel as a function, and after it the run_member that calls it.
ocl::ProgramSource AsMember(const Chaining& chaining, ocl::ProgramSource source) {
  static const RE2 kernel(R"((?m)^#define KERNEL __kernel .* void (\w+)\((.*)\)$)");
  source.family.clear();
  string& text = source.text;
  string function;
  string parameters;
  ONNXCL_ASSERT(RE2::PartialMatch(text, kernel, &function, &parameters));
  RE2::Replace(&text, kernel, R"(#define KERNEL INLINE void \1(Place chain_place, \2))");
  absl::StrReplaceAll({{"#define IN_CHAIN 0", "#define IN_CHAIN 1"}}, &text);
  const string local_bytes = MoveLocalArrays(text);
  const int awaits_inputs = absl::StrContains(text, " AWAIT_INPUTS;") ? 1 : 0;
  text += StrCat("\n", DefineCall(function, parameters), "#define MEMBER_LOCAL_BYTES ", local_bytes,
                 "\n#define AWAITS_INPUTS ", awaits_inputs, "\n", chaining.member_text);
  return source;
}

string Defines(const Chaining& chaining) {
  std::vector<string> buffers;
  for (int i = 0; i < kMostChainBuffers; ++i) buffers.push_back(StrCat("buffer", i));
  const std::map<string, string> defines = {
      {"BUFFER_ARGUMENTS", absl::StrJoin(buffers, ", ")},
      {"BUFFER_PARAMETERS", "__global uchar* " + absl::StrJoin(buffers, ", __global uchar* ")},
      {"CHAIN_GROUP_SIZE", StrCat(chaining.group_size)},
      {"COUNTER_WORDS", StrCat(kChainCounterWords)},
      {"LOCAL_BYTES", StrCat(chaining.local_bytes)},
      {"MOST_BUFFERS", StrCat(kMostChainBuffers)},
      {"MOST_WORDS", StrCat(kMostChainWords)}};
  string text;
  for (const auto& [name, value] : defines) StrAppend(&text, "#define ", name, " ", value, "\n");
  return text;
}

}  // namespace

bool IsPlain(const Launch& launch) {
  return Same(launch.repeats, 1) && launch.local[1] * launch.local[2] == 1 &&
         Same(launch.groups[1], 1) && Same(launch.groups[2], 1);
}

int64_t WorkOf(const Launch& launch, Span<int64_t> dims) {
  return launch.flops.In(dims) + kFlopsPerByte * launch.bytes_moved.In(dims);
}

bool IsSmall(const Chaining& chaining, const Launch& launch, Span<int64_t> dims) {
  return launch.local[0] * launch.groups[0].In(dims) <= chaining.most_items &&
         WorkOf(launch, dims) <= chaining.most_work;
}

Members MembersFor(const planner::Plan& plan) {
  Members members;
  if (!plan.chaining) return members;
  const Chaining& chaining = *plan.chaining;
  std::map<const ocl::ProgramSource*, bool> can_be_member;
  Members run;
  const auto end_run = [&] {
    if (std::ssize(run) < chaining.fewest_launches) run.clear();
    for (const auto& program : std::exchange(run, {})) {
      if (std::ranges::count(members, program) == 0) members.push_back(program);
    }
  };
  for (const Launch& launch : plan.launches) {
    const bool may_be_small = !IsStatic({launch.groups[0], launch.flops, launch.bytes_moved}) ||
                              IsSmall(chaining, launch, {});
    const auto [known, is_new] = can_be_member.try_emplace(launch.program.get());
    if (is_new) known->second = CanBeMember(chaining, launch);
    known->second&& may_be_small&& IsPlain(launch) ? run.push_back(launch.program) : end_run();
  }
  end_run();
  return members;
}

ocl::ProgramSource ChainSource(const Chaining& chaining, const Members& members) {
  ocl::ProgramSource chain = {.kernel_name = "run_chain", .options = chaining.build_options};
  std::vector<ocl::ProgramSource> sources;
  for (const auto& member : members) {
    sources.push_back(AsMember(chaining, *member));
    if (member->edit_binary != nullptr) chain.edit_binary = member->edit_binary;
  }
  std::vector<const ocl::ProgramSource*> parts;
  string cases;
  for (const ocl::ProgramSource& source : sources) {
    StrAppend(&cases, parts.empty() ? "    default" : StrCat("    case ", parts.size()),
              ": return ", ocl::NameInBundle("run_member", parts.size()), "(MEMBER_ARGUMENTS);\n");
    parts.push_back(&source);
  }
  chain.text = StrCat(Defines(chaining), chaining.text, ocl::BundleOf(parts).source.text,
                      "INLINE MEMBER_RESULT run_any_member(uint member, MEMBER_PARAMETERS) {\n",
                      "  switch (member) {\n", cases, "  }\n}\n");
  return chain;
}

}  // namespace onnxcl::executor
