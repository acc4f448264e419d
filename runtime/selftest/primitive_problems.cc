#include <limits>

#include "absl/strings/str_cat.h"
#include "runtime/selftest/problem_library.h"

namespace onnxcl::selftest {
namespace {

using enum DType;
using ir::Combine;
using ir::Read;
using ir::Value;
using Problems = std::vector<Problem>;

// The problem in each type; the quick test has only the first `quick` of them.
void Add(Problems& problems, const std::string& name, const std::vector<DType>& types,
         const std::function<Value(Sketch&, DType)>& build, size_t quick = 1) {
  for (size_t i = 0; i < types.size(); ++i) {
    problems.push_back({.name = absl::StrCat(name, "/", Name(types[i])),
                        .build = [build, dtype = types[i]](Sketch& s) { return build(s, dtype); },
                        .is_extra = i >= quick});
  }
}

void AddPools(Problems& to) {
  using Kind = ir::PoolOp::Kind;
  const auto pool = [](Kind kind, const Shape& shape, const ir::Window& window) {
    return [=](Sketch& s, DType t) {
      return s.Pool(s.RandomInput(t, shape), {kind, window}, true);
    };
  };
  const ir::Window square = {{3, 3}, {2, 2}, {}, {1, 1}, {1, 1}};
  Add(to, "max_pool", {kFloat32, kUInt8, kFloat16, kInt8},
      pool(Kind::kMax, {2, 19, 10, 9}, square));
  Add(to, "average_pool", {kFloat16, kFloat32}, pool(Kind::kAverage, {1, 32, 8, 9}, square));
  Add(to, "average_pool_3d", {kFloat32, kFloat16},
      pool(Kind::kAverageWithPads, {1, 3, 5, 6, 7},
           {{2, 3, 2}, {1, 2, 2}, {2, 1, 1}, {1, 1, 0}, {0, 1, 1}}));
  Add(to, "sum_pool_1d", {kFloat32}, pool(Kind::kSum, {2, 5, 23}, {{4}, {3}}), 0);
}

void AddReductions(Problems& to) {
  using Gives = ir::ReduceOp::Gives;
  const auto reduce = [](Combine combine, const Shape& shape, const std::vector<int>& axes,
                         Gives gives = Gives::kValue) {
    return
        [=](Sketch& s, DType t) { return s.Reduce(s.RandomInput(t, shape), combine, axes, gives); };
  };
  Add(to, "sum_rows", {kFloat32, kFloat16, kInt64}, reduce(Combine::kSum, {7, 1031}, {1}));
  Add(to, "sum_columns", {kFloat16, kFloat32}, reduce(Combine::kSum, {301, 37}, {0}));
  Add(to, "sum_all", {kInt32, kFloat32}, reduce(Combine::kSum, {70001}, {0}));
  Add(to, "max_apart", {kFloat32, kInt8}, reduce(Combine::kMax, {5, 7, 13}, {0, 2}));
  Add(to, "min_short", {kUInt8, kFloat16}, reduce(Combine::kMin, {131, 3}, {1}), 0);
  Add(to, "product", {kFloat32, kInt32}, reduce(Combine::kProduct, {9, 5}, {1}), 0);
  Add(to, "arg_max", {kInt8, kFloat32}, reduce(Combine::kMax, {5, 1001}, {1}, Gives::kFirstIndex));
  Add(to, "arg_min_last", {kUInt8, kFloat16},
      reduce(Combine::kMin, {600, 9}, {0}, Gives::kLastIndex));
  Add(to, "mean", {kFloat16, kFloat32}, [](Sketch& s, DType t) {
    return s.Mean(s.RandomInput(t, {2, 24, 7, 7}), {2, 3});
  });
}

void AddNormalizations(Problems& to) {
  const auto softmax = [](const Shape& shape, int axis, bool log) {
    return [=](Sketch& s, DType t) {
      return s.Softmax(s.Map(t, Read(s.RandomInput(t, shape)) * 4), {axis}, log);
    };
  };
  Add(to, "softmax", {kFloat32, kFloat16}, softmax({9, 197}, 1, false));
  Add(to, "softmax_long", {kFloat16, kFloat32}, softmax({2, 9001}, 1, false));
  Add(to, "log_softmax_strided", {kFloat32, kFloat16}, softmax({3, 21, 10}, 1, true));
  const auto norm = [](const Shape& shape, const std::vector<int>& axes, bool center) {
    return [=](Sketch& s, DType t) {
      Value y = s.Norm(s.Map(t, Read(s.RandomInput(t, shape)) + 3), axes, 1e-5F, center);
      return s.Map(t, Read(y) * Read(s.RandomConstant(t, {shape.back()})));
    };
  };
  Add(to, "layer_norm", {kFloat16, kFloat32}, norm({11, 768}, {1}, true));
  Add(to, "rms_norm", {kFloat32, kFloat16}, norm({5, 77}, {1}, false));
  Add(to, "instance_norm", {kFloat32, kFloat16}, norm({2, 3, 47, 53}, {2, 3}, true));
  Add(to, "long_norm", {kFloat32, kFloat16}, norm({1, 2, 601, 877}, {2, 3}, true));
  Add(to, "long_norm_strided", {kFloat32}, norm({1, 70001, 6}, {1}, true), 0);
}

enum class Mask { kNone, kAdded, kCausal, kBlankRow };

struct Attention {
  int64_t head_size;
  int64_t queries;
  int64_t keys;
  Mask mask;
  // Heads of keys and values, for 2 of queries.
  int64_t key_heads = 2;
};

// Hides every third key, and with `blank_row` all those of one query.
Tensor AddedMask(DType dtype, const Attention& sizes, bool blank_row) {
  Tensor mask(dtype, {sizes.queries, sizes.keys});
  for (int64_t i = 0; i < mask.size(); ++i) {
    const bool hidden = i % 3 == 0 || (blank_row && i / sizes.keys == 1);
    mask.SetDouble(i, hidden ? -std::numeric_limits<double>::infinity() : 0.25 * (i % 5));
  }
  return mask;
}

Value Attend(Sketch& s, DType t, const Attention& sizes) {
  const auto heads = [&](int64_t length, int64_t count) {
    return s.SwapAxes(s.RandomInput(t, {2, length, count, sizes.head_size}), 1, 2);
  };
  Value q = heads(sizes.queries, 2);
  Value k = heads(sizes.keys, sizes.key_heads);
  Value v = heads(sizes.keys, sizes.key_heads);
  Value products = s.MatMul(q, s.SwapAxes(k, 2, 3));
  ir::Expr score = Read(products) * 0.125;
  if (sizes.mask == Mask::kCausal) {
    score = ir::Select(ir::Coordinate(3) <= ir::Coordinate(2), score, -1e4);
  } else if (sizes.mask != Mask::kNone) {
    score = score + Read(s.GivenInput(AddedMask(t, sizes, sizes.mask == Mask::kBlankRow)));
  }
  Value weights = s.Softmax(s.Map(t, products->shape, score), {3});
  if (sizes.mask == Mask::kBlankRow) {
    Value is_nan = s.Map(kBool, ir::IsNan(Read(weights)));
    weights = s.Map(t, ir::Select(Read(is_nan), 0, Read(weights)));
  }
  return s.MatMul(weights, v);
}

void AddAttention(Problems& to) {
  const auto add = [&](const char* name, const std::vector<DType>& types, Attention sizes,
                       size_t quick) {
    Add(
        to, absl::StrCat("attention_", sizes.head_size, name), types,
        [sizes](Sketch& s, DType t) { return Attend(s, t, sizes); }, quick);
  };
  add("", {kFloat32, kFloat16}, {64, 77, 131, Mask::kNone}, 1);
  to.end()[-2].tries_candidates = to.back().tries_candidates = true;
  add("_tiny", {kFloat32, kFloat16}, {6, 3, 67, Mask::kBlankRow}, 0);
  add("_masked", {kFloat16, kFloat32}, {32, 19, 70, Mask::kAdded}, 0);
  add("_blank_row", {kFloat16, kFloat32}, {80, 17, 67, Mask::kBlankRow}, 1);
  add("_causal", {kFloat16, kFloat32}, {128, 69, 69, Mask::kCausal}, 0);
  add("_one_query", {kFloat32, kFloat16}, {64, 1, 203, Mask::kAdded, 1}, 0);
}

void AddOrderings(Problems& to) {
  const auto prefix = [](const Shape& shape, ir::PrefixOp op) {
    return [=](Sketch& s, DType t) { return s.Prefix(s.RandomInput(t, shape), op); };
  };
  Add(to, "prefix", {kFloat32, kInt64}, prefix({3, 1027}, {Combine::kSum, 1}));
  Add(to, "prefix_reversed", {kInt32, kFloat16}, prefix({37, 11}, {Combine::kSum, 0, true, true}));
  const auto sort = [](const Shape& shape, int axis, bool descending, int64_t count) {
    return [=](Sketch& s, DType t) {
      return s.Sort(s.RandomInput(t, shape), axis, descending, count);
    };
  };
  Add(to, "sort", {kInt8, kFloat32}, sort({2, 777}, 1, false, 777));
  Add(to, "top_k", {kFloat16, kInt64}, sort({29, 3}, 0, true, 5));
  const auto scatter = [](Combine combine) {
    return [=](Sketch& s, DType t) {
      Value data = s.RandomInput(t, {9, 11});
      // Some positions repeat, and some lie outside.
      Value positions = s.RandomInput(kInt32, {301});
      return s.Scatter(data, positions, s.RandomInput(t, {301}), combine);
    };
  };
  Add(to, "scatter", {kFloat32, kUInt8}, scatter(Combine::kReplace));
  Add(to, "scatter_sum", {kInt64, kFloat32}, scatter(Combine::kSum));
  Add(to, "scatter_max", {kFloat16}, scatter(Combine::kMax), 0);
}

Value Recur(Sketch& s, DType t, ir::RecurrentOp::Cell cell, bool linear_before_reset) {
  constexpr int64_t kUnits = 19;
  const int functions = static_cast<int>(cell) + 1;
  const int gates = cell == ir::RecurrentOp::Cell::kRnn ? 1 : functions + 1;
  ir::RecurrentOp op{cell, {false, true}, {}, linear_before_reset};
  const ir::Expr x = ir::Result(kFloat32);
  for (int i = 0; i < 2 * functions; ++i) {
    op.activations.push_back(gates > 1 && i % functions == 0 ? ir::Sigmoid(x) : ir::Tanh(x));
  }
  Value projected = s.RandomInput(t, {5, 2, 3, gates * kUnits});
  Value weights = s.Map(t, Read(s.RandomConstant(t, {2, gates * kUnits, kUnits})) * 0.25);
  Value h = s.RandomInput(t, {2, 3, kUnits});
  Value c = s.RandomInput(t, {2, 3, kUnits});
  Value extra = s.RandomConstant(t, {2, 3 * kUnits});
  Value lengths = s.GivenInput(Tensor::FromInts(kInt32, {3}, {5, 1, 3}));
  Value states = s.Recurrent(std::move(op), projected, weights, h, c, extra, lengths);
  // Only an LSTM gives a last c.
  return s.SliceAxis(states, 0, 0, gates == 4 ? 7 : 6);
}

void AddRecurrent(Problems& to) {
  using Cell = ir::RecurrentOp::Cell;
  const auto layer = [](Cell cell, bool linear_before_reset = false) {
    return [=](Sketch& s, DType t) { return Recur(s, t, cell, linear_before_reset); };
  };
  Add(to, "lstm", {kFloat32, kFloat16}, layer(Cell::kLstm));
  Add(to, "gru", {kFloat32}, layer(Cell::kGru));
  Add(to, "gru_linear", {kFloat32}, layer(Cell::kGru, true), 0);
  Add(to, "rnn", {kFloat32}, layer(Cell::kRnn), 0);
}

void AddGroupedProducts(Problems& to) {
  const auto product = [](int64_t rows, int64_t depth, ir::GroupedMatMulOp op) {
    return [=](Sketch& s, DType t) {
      Value a = s.RandomInput(t, {rows, depth});
      std::vector<int64_t> groups(rows);
      for (int64_t row = 0; row < rows; ++row) groups[row] = (row / 5 + 2) % 3;
      Value chosen = s.GivenInput(Tensor::FromInts(kInt32, {rows}, groups));
      if (op.block == 0) return s.GroupedMatMul(op, a, s.RandomConstant(t, {3, 37, depth}), chosen);
      const Shape blocks = {3, 37, CeilDiv(depth, op.block)};
      Value codes = s.RandomConstant(kUInt8, {3, 37, depth * op.bits / 8});
      const std::vector<Value> parameters = {s.RandomConstant(t, blocks),
                                             s.RandomConstant(kUInt4, blocks)};
      return s.GroupedMatMul(op, a, codes, chosen, parameters);
    };
  };
  Add(to, "grouped_4_bits", {kFloat32, kFloat16}, product(2, 1088, {32, 4}));
  Add(to, "grouped", {kFloat16, kFloat32}, product(19, 72, {}));
  Add(to, "grouped_odd", {kFloat32}, product(7, 27, {}), 0);
  Add(to, "grouped_2_bits", {kFloat32}, product(19, 64, {16, 2}), 0);
  Add(to, "grouped_8_bits", {kFloat32}, product(19, 64, {64, 8}), 0);
  Add(to, "grouped_4_bits_odd", {kFloat32}, product(3, 22, {22, 4}), 0);
}

void AddLinearAttention(Problems& to) {
  const auto layer = [](bool delta, int64_t query_heads, int64_t depth, int64_t retentions) {
    return [=](Sketch& s, DType t) {
      const auto small = [&](const Shape& shape) {
        return s.Map(t, Read(s.RandomInput(t, shape)) * 0.125);
      };
      return s.LinearAttention(
          {delta, 0.5F},
          {s.RandomInput(t, {2, 5, query_heads, depth}), small({2, 5, 1, depth}),
           s.RandomInput(t, {2, 5, 2, 19}), s.RandomInput(t, {2, 2, depth, 19}),
           s.RandomInput(t, {2, 5, 2, retentions}), s.RandomInput(t, {2, 5, 2})},
          2);
    };
  };
  Add(to, "linear_attention_delta", {kFloat32, kFloat16}, layer(true, 4, 72, 1));
  Add(to, "linear_attention", {kFloat32}, layer(false, 1, 6, 6), 0);
}

void AddMovements(Problems& to) {
  const std::vector<DType> widths = {kUInt8, kFloat16, kFloat32, kInt64, kUInt4, kBool};
  const auto tile = [](Sketch& s, DType t) {
    return s.Tile(s.RandomInput(t, {3, 1, 5, 7}), Shape{2, 3, 1, 5});
  };
  Add(to, "tile", widths, tile, 5);
  Add(to, "transpose", widths, [](Sketch& s, DType t) {
    return s.Transpose(s.RandomInput(t, {3, 67, 41}), {2, 0, 1});
  });
  Add(to, "transpose_squares", {kUInt8, kFloat16, kFloat32}, [](Sketch& s, DType t) {
    return s.Transpose(s.RandomInput(t, {3, 72, 40}), {0, 2, 1});
  });
  Add(to, "concat", {kFloat16, kUInt8}, [](Sketch& s, DType t) {
    const std::vector<Value> parts = {s.RandomInput(t, {5, 3}), s.RandomInput(t, {5, 32})};
    return s.Concat(parts, 1);
  });
  Add(to, "erf", {kFloat32}, [](Sketch& s, DType t) {
    return s.Map(t, ir::Apply(ir::ExprOp::kErf, {Read(s.RandomInput(t, {1024})) * 5}));
  });
  // Ties, and values past both ends of the type.
  Add(
      to, "requantize", {kInt8, kUInt8},
      [](Sketch& s, DType t) {
        const ir::Expr x = ir::Cast(Read(s.RandomInput(t, {1024})), kFloat32);
        return s.Map(t, ir::Cast(ir::Round(x * 1.5) - 21, t));
      },
      2);
  Add(to, "map", {kFloat32, kFloat16, kBFloat16}, [](Sketch& s, DType t) {
    const ir::Expr x = Read(s.RandomInput(t, {3, s.Symbol(131)}));
    return s.Map(t, ir::Tanh(x) * Read(s.RandomInput(t, {3, 1})) + ir::Exp(x));
  });
  const auto hard_swish = [](Sketch& s) {
    const ir::Expr x = Read(s.RandomInput(kFloat16, {3, s.Symbol(131)}));
    const ir::Expr gate = Read(s.RandomInput(kFloat16, {3, 1}));
    return s.Map(kFloat16, x * ir::Clamp(gate * 0.75 + 0.5, 0, 1));
  };
  to.push_back({"map/half_math", hard_swish, Precision::kFp16Fast});
}

}  // namespace

std::vector<Problem> PrimitiveProblems() {
  Problems problems;
  for (const auto add : {AddAttention, AddPools, AddReductions, AddNormalizations, AddOrderings,
                         AddRecurrent, AddGroupedProducts, AddLinearAttention, AddMovements}) {
    add(problems);
  }
  return problems;
}

}  // namespace onnxcl::selftest
