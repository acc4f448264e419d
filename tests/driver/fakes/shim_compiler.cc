#include "tests/driver/fakes/shim_compiler.h"

#include <cstdlib>
#include <regex>
#include <sstream>

namespace onnxcl::shim {
namespace {

// Moves a finite result that is not 0 by -2 to 2 ulp, depending on an operand.
constexpr const char* kInexact = R"(
#define SHIM_ULPS(n, x) (as_int##n((as_uint##n(x) * 2654435761u >> 16) % 5) - 2)
#define SHIM_MOVED(n, y, x) (isnormal(y) ? as_float##n(as_int##n(y) + SHIM_ULPS(n, x)) : (y))
#define SHIM_DIVIDE(n, a, b) SHIM_MOVED(n, (float##n)(a) / (b), (float##n)(a))
#define SHIM_SQRT(n, a) SHIM_MOVED(n, sqrt(a), a)
)";

constexpr const char* kDotProducts = R"(
#ifdef SHIM_OPENCL_C_2
#define SHIM_DOT(A, B, a, b)                                                           \
  (as_##A(a).x * as_##B(b).x + as_##A(a).y * as_##B(b).y + as_##A(a).z * as_##B(b).z + \
   as_##A(a).w * as_##B(b).w)
#define dot_4x8packed_uu_uint(a, b) SHIM_DOT(uchar4, uchar4, a, b)
#define dot_4x8packed_us_int(a, b) SHIM_DOT(uchar4, char4, a, b)
#define dot_4x8packed_su_int(a, b) SHIM_DOT(char4, uchar4, a, b)
#define dot_4x8packed_ss_int(a, b) SHIM_DOT(char4, char4, a, b)
#endif
)";

// Line by line, and only those that hold `hint`, since std::regex is slow.
std::string Replace(const std::string& source, const char* hint, const char* pattern,
                    const char* replacement) {
  const std::regex expression(pattern);
  std::istringstream lines(source);
  std::string result;
  for (std::string line; std::getline(lines, line); result += "\n") {
    const bool is_likely = line.find(hint) != std::string::npos;
    result += is_likely ? std::regex_replace(line, expression, replacement) : line;
  }
  return result;
}

// Reaches every quotient and root that is a statement of its own, as all in formulas are.
std::string WithInexactDivision(std::string source) {
  source = Replace(source, " / ", R"(const float(\d*|##n) (\w+) = (\S+) / (\S+);)",
                   "const float$1 $2 = SHIM_DIVIDE($1, $3, $4);");
  source = Replace(source, "sqrt(", R"(const float(\d*|##n) (\w+) = sqrt\((\w+)\);)",
                   "const float$1 $2 = SHIM_SQRT($1, $3);");
  source = Replace(source, "(##n", R"(\(##n)", "(n");
  return kInexact + Replace(source, "TWO_ULP", R"(\(\(a\) / \(b\)\))", "SHIM_DIVIDE(n, a, b)");
}

std::string Damaged(const std::string& source, const std::string& damage) {
  if (damage == "compiler_crash") std::abort();
  if (damage == "syntax") return source + "#error This compiler refuses the kernel.\n";
  if (damage == "values") {
    return Replace(source, " stored = ", R"((\w+) stored = (.*);)", "$1 stored = ($2) + ($1)1;");
  }
  if (damage != "groups") return source;
  return Replace(source, "  BIND_ARGUMENTS;", "  BIND_ARGUMENTS;",
                 "  BIND_ARGUMENTS; if (get_group_id(0) % 2 == 0) return;");
}

}  // namespace

std::string PlayedSource(const Settings& settings, std::string source) {
  if (!settings.corrupt.empty() && source.find(settings.corrupt) != std::string::npos) {
    source = Damaged(source, settings.damage);
  }
  if (settings.inexact_division) source = WithInexactDivision(source);
  if (settings.integer_dot_product) source = kDotProducts + source;
  if (settings.small_gpu) source = "#undef cl_khr_fp64\n#define double no_doubles_here\n" + source;
  return source;
}

std::string PlayedOptions(const Settings& settings, const std::string& options) {
  // Made once: threads that compile a std::regex race on the locale's cache.
  static const std::regex newer("-cl-std=CL[23]");
  const bool is_newer = std::regex_search(options, newer);
  return options + (settings.integer_dot_product && is_newer ? " -DSHIM_OPENCL_C_2" : "");
}

}  // namespace onnxcl::shim
