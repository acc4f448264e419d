#include <algorithm>

#include "absl/strings/ascii.h"
#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

using Cell = ir::RecurrentOp::Cell;

enum Input { kX, kW, kR, kBias, kLengths, kInitialH, kInitialC, kPeepholes };

// Hands out activation_alpha or activation_beta, which list only the functions that take one.
class Parameters {
 public:
  explicit Parameters(std::vector<float> values) : values_(std::move(values)) {}
  float Next(float fallback) { return next_ < values_.size() ? values_[next_++] : fallback; }

 private:
  std::vector<float> values_;
  size_t next_ = 0;
};

Expr Activate(const std::string& name, const Expr& x, Parameters& alpha, Parameters& beta) {
  if (name == "sigmoid") return Sigmoid(x);
  if (name == "tanh") return Tanh(x);
  if (name == "relu") return Max(x, 0);
  if (name == "affine") return alpha.Next(1) * x + beta.Next(0);
  if (name == "leakyrelu") return Select(x < 0, alpha.Next(0.01F) * x, x);
  if (name == "thresholdedrelu") return Select(x > alpha.Next(1), x, 0);
  if (name == "scaledtanh") return alpha.Next(1) * Tanh(beta.Next(1) * x);
  if (name == "hardsigmoid") return Clamp(alpha.Next(0.2F) * x + beta.Next(0.5F), 0, 1);
  if (name == "elu") return Select(x < 0, alpha.Next(1) * ir::Apply(ir::ExprOp::kExpm1, {x}), x);
  if (name == "softsign") return x / (1 + Abs(x));
  ONNXCL_SUPPORTED(name == "softplus", "unknown activation '", name, "'");
  return Max(x, 0) + ir::Apply(ir::ExprOp::kLog1p, {Exp(-Abs(x))});
}

std::vector<Expr> ReadActivations(const SourceNode& node, Cell cell, size_t directions,
                                  DType dtype) {
  std::vector<std::string> usual = {"sigmoid", "tanh"};
  if (cell == Cell::kRnn) usual = {"tanh"};
  if (cell == Cell::kLstm) usual.emplace_back("tanh");
  const std::vector<std::string> names = node.Strings("activations");
  const size_t count = usual.size() * directions;
  ONNXCL_REQUIRE(names.empty() || names.size() >= count, "expected ", count, " activations");
  Parameters alpha(node.Floats("activation_alpha"));
  Parameters beta(node.Floats("activation_beta"));
  std::vector<Expr> activations;
  for (size_t i = 0; i < count; ++i) {
    const size_t role = i % usual.size();
    Expr x = ir::Result(ComputeType(dtype));
    // Only gates are clipped; the third function is applied to an LSTM's cell.
    if (node.Has("clip") && role < 2) x = Clamp(x, -node.Float("clip"), node.Float("clip"));
    const std::string name = names.empty() ? usual[role] : absl::AsciiStrToLower(names[i]);
    activations.push_back(Activate(name, x, alpha, beta));
  }
  return activations;
}

ir::RecurrentOp ReadOp(const SourceNode& node, Cell cell, DType dtype) {
  const std::string direction = node.String("direction", "forward");
  ONNXCL_SUPPORTED(direction == "forward" || direction == "reverse" || direction == "bidirectional",
                   "unknown direction '", direction, "'");
  std::vector<bool> reversed = {direction == "reverse"};
  if (direction == "bidirectional") reversed.push_back(true);
  return {cell, reversed, ReadActivations(node, cell, reversed.size(), dtype),
          node.Flag("linear_before_reset"), node.Flag("input_forget")};
}

class Layer {
 public:
  Layer(LoweringContext& context, Cell cell, Value w, Value r)
      : context_(context),
        builder_(context.builder),
        batch_first_(context.node.Flag("layout")),
        x_(StepsFirst(context.input(kX))),
        w_(w),
        r_(r),
        op_(ReadOp(context.node, cell, x_->dtype)),
        steps_(x_->shape[0]),
        batch_(x_->shape[1]),
        directions_(std::ssize(op_.reversed)) {
    RequireRank(r, 3, "R");
    units_ = context.node.Has("hidden_size") ? context.node.Int("hidden_size") : r->shape[2];
    width_ = units_ * (cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1);
    RequireShape(w, {directions_, width_, x_->shape[2]}, "W");
    RequireShape(r, {directions_, width_, units_}, "R");
  }

  void Lower() {
    const Value initial_h = InitialState(kInitialH);
    const Value initial_c = op_.cell == Cell::kLstm ? InitialState(kInitialC) : initial_h;
    const Value lengths = Lengths();
    const Value all =
        steps_ == 0 ? builder_.Full(x_->dtype, {2, directions_, batch_, units_}, 0)
                    : builder_.Recurrent(op_, Gates(), r_, initial_h, initial_c, Extra(), lengths);
    if (context_.has_output(0)) {
      const Value y = builder_.SliceAxis(all, 0, 0, steps_);
      context_.Output(0, batch_first_ ? builder_.Transpose(y, {2, 0, 1, 3}) : y);
    }
    for (const int state : {0, 1}) {
      if (context_.has_output(state + 1))
        context_.Output(state + 1, FinalState(all, lengths, state));
    }
  }

 private:
  static void RequireShape(Value x, const Shape& shape, const char* what) {
    ONNXCL_REQUIRE(x->shape == shape, what, " must have the shape ", FormatShape(shape), ", not ",
                   FormatShape(x->shape));
  }

  Value StepsFirst(Value x) {
    RequireRank(x, 3, "each of X and the initial states");
    return batch_first_ ? builder_.SwapAxes(x, 0, 1) : x;
  }

  // Zeros if it is left out.
  Value Optional(Input index, const Shape& shape, const char* what) {
    if (!context_.has_input(index)) return builder_.Full(x_->dtype, shape, 0);
    RequireShape(context_.input(index), shape, what);
    return context_.input(index);
  }

  Value InitialState(Input index) {
    const Shape shape = {directions_, batch_, units_};
    if (!context_.has_input(index)) return builder_.Full(x_->dtype, shape, 0);
    const Value state = StepsFirst(context_.input(index));
    RequireShape(state, shape, "an initial state");
    return state;
  }

  Value Lengths() {
    if (!context_.has_input(kLengths))
      return builder_.Map(DType::kInt32, {batch_}, ir::Size(steps_));
    const Expr length = Read(Optional(kLengths, {batch_}, "sequence_lens"));
    const Expr is_valid = (length >= 0) & (length <= ir::Size(steps_, length.dtype()));
    return builder_.Map(DType::kInt32, Check(is_valid, length));
  }

  Value Bias() { return Optional(kBias, {directions_, width_ * 2}, "B"); }

  // All steps and directions in one product.
  Value Gates() {
    const Dim depth = x_->shape[2];
    const Dim columns = directions_ * width_;
    Value gates = builder_.MatMul(builder_.Reshape(x_, {steps_ * batch_, depth}),
                                  builder_.SwapAxes(builder_.Reshape(w_, {columns, depth}), 0, 1));
    if (context_.has_input(kBias)) {
      Expr recurrent = Read(builder_.SliceAxis(Bias(), 1, width_, width_));
      if (op_.cell == Cell::kGru) {
        recurrent = Select(ir::Coordinate(1) < ir::Size(units_ * 2), recurrent, 0);
      }
      const Value bias =
          builder_.Map(x_->dtype, Read(builder_.SliceAxis(Bias(), 1, 0, width_)) + recurrent);
      gates = builder_.Map(x_->dtype, Read(gates) + Read(builder_.Reshape(bias, {columns})));
    }
    return builder_.SwapAxes(builder_.Reshape(gates, {steps_, batch_, directions_, width_}), 1, 2);
  }

  Value Extra() {
    if (op_.cell != Cell::kGru) return Optional(kPeepholes, {directions_, units_ * 3}, "P");
    return builder_.Tile(builder_.SliceAxis(Bias(), 1, units_ * 5, units_), {1, 3});
  }

  Value FinalState(Value all, Value lengths, int which) {
    Value state = builder_.Squeeze(builder_.SliceAxis(all, 0, steps_ + which, 1), 0);
    if (context_.has_input(kLengths)) {
      // An empty sequence ends in zeros, as in onnxruntime.
      const Expr length = Read(builder_.Unsqueeze(lengths, 1));
      state = builder_.Map(x_->dtype, Select(length > 0, Read(state), 0));
    }
    return StepsFirst(state);
  }

  LoweringContext& context_;
  Builder& builder_;
  bool batch_first_;
  Value x_;
  Value w_;
  Value r_;
  ir::RecurrentOp op_;
  Dim steps_;
  Dim batch_;
  Dim directions_;
  Dim units_;
  // Of all gates together.
  Dim width_;
};

template <Cell kCell>
void LowerRecurrent(LoweringContext& context) {
  Layer(context, kCell, context.input(kW), context.input(kR)).Lower();
}

template <Cell kCell>
void CheckRecurrent(const SourceNode& node) {
  ReadOp(node, kCell, DType::kFloat32);
}

// The weights are expanded and the activations stay floats, which is more exact than the op asks.
void LowerDynamicQuantizeLstm(LoweringContext& context) {
  Builder& builder = context.builder;
  const auto expand = [&](Input index, int scale_input) {
    RequireRank(context.input(index), 3, "each of W and R");
    const Value codes = builder.SwapAxes(context.input(index), 1, 2);
    const auto parameter = [&](int input) {
      Value values = context.input(input);
      while (values->rank() < 3) values = builder.Unsqueeze(values, values->rank());
      return Cast(Read(values), DType::kFloat32);
    };
    const Expr steps = Cast(Read(codes), DType::kFloat32) - parameter(scale_input + 1);
    return builder.Map(DType::kFloat32, codes->shape, steps * parameter(scale_input));
  };
  Layer(context, Cell::kLstm, expand(kW, 8), expand(kR, 10)).Lower();
}

}  // namespace

OpRows RecurrentOps() {
  constexpr std::string_view kLstmAttributes =
      "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional "
      "hidden_size layout "
      "output_sequence input_forget";
  return {
      Device("RNN", 1, LowerRecurrent<Cell::kRnn>,
             "activation_alpha activation_beta activations clip "
             "direction=forward|reverse|bidirectional hidden_size layout "
             "output_sequence")
          .Inputs(6)
          .Outputs(2)
          .CheckedBy(CheckRecurrent<Cell::kRnn>),
      Device("GRU", 1, LowerRecurrent<Cell::kGru>,
             "activation_alpha activation_beta activations clip "
             "direction=forward|reverse|bidirectional hidden_size layout "
             "output_sequence linear_before_reset")
          .Inputs(6)
          .Outputs(2)
          .CheckedBy(CheckRecurrent<Cell::kGru>),
      Device("LSTM", 1, LowerRecurrent<Cell::kLstm>, kLstmAttributes)
          .Inputs(8)
          .Outputs(3)
          .CheckedBy(CheckRecurrent<Cell::kLstm>),
      Device("DynamicQuantizeLSTM", 1, LowerDynamicQuantizeLstm, kLstmAttributes)
          .Inputs(12)
          .Outputs(3)
          .CheckedBy(CheckRecurrent<Cell::kLstm>)
          .In(kMicrosoftDomain),
  };
}

}  // namespace onnxcl::frontend
