#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "runtime/base/dim.h"
#include "runtime/base/tensor.h"
#include "runtime/ir/expr.h"

// The primitives that every ONNX op is lowered to. Axes are never negative, shapes keep ONNX's
// order, and sums of narrow floats are taken in float32.
namespace onnxcl::ir {

struct InputOp {
  int index;
};

struct ConstantOp {
  Tensor tensor;
};

// Each element is `expr`, converted to the node's type.
struct MapOp {
  Expr expr;
};

// Views: they move no data unless the layout forces a copy. The node has the new shape.
struct ReshapeOp {};
struct BroadcastOp {};
// The same bits as another type of the same width.
struct ReinterpretOp {};
struct TransposeOp {
  std::vector<int> permutation;
};
// One start and step for each axis; steps may be negative.
struct SliceOp {
  std::vector<Dim> starts;
  std::vector<int64_t> steps;
};

struct ConcatOp {
  int axis;
};

// ([past], [starts]): a cache with new entries along `axis`, which are the node's prologue over its
// domain. They begin at `start`, or for each batch item at its element of the int32 `starts`.
// Before them comes the past, and after them zeros. The append pass leaves only those that are done
// in place, where a launch stores the new entries and never reads the past.
struct AppendOp {
  int axis = 0;
  Dim start;
  // The past, which has the node's shape, also comes after them.
  bool keeps_rest = false;
  // With keeps_rest: entries past the end go on at the beginning.
  bool wraps = false;
  bool has_past = false;
  bool has_starts = false;
  // What the caller sees, though the node may be stored narrower.
  DType declared = DType::kFloat32;
  // It is an output of the model that stays on the device.
  bool stays_on_device = false;
  bool in_place = false;

  int operand_count() const { return (has_past ? 1 : 0) + (has_starts ? 1 : 0); }
};

enum class Combine { kReplace, kSum, kProduct, kMin, kMax };

// (data, positions, updates). Positions are int32 row-major element numbers in `data`, in the
// shape of `updates`; those outside it are skipped. Among replacements of one element the last
// wins.
struct ScatterOp {
  Combine combine;
};

// The reduced axes (ascending) stay, with extent 1. NaN wins in kMin and kMax.
struct ReduceOp {
  enum class Gives { kValue, kFirstIndex, kLastIndex };

  Combine combine;
  std::vector<int> axes;
  // An index is an int64, row-major over the reduced axes, of the kMin or kMax.
  Gives gives = Gives::kValue;
};

// A running kSum or kProduct.
struct PrefixOp {
  Combine combine;
  int axis;
  bool exclusive = false;
  bool reverse = false;
};

// The int64 indices of the first elements in sorted order, as many as the node's extent on `axis`.
// Equal elements keep their order, and NaN is the largest.
struct SortOp {
  int axis;
  bool descending;
};

// (a [..., M, K], b [..., K, N]), of equal rank; batch extents of 1 broadcast.
struct MatMulOp {
  enum class Form {
    // Floats, or integers of 32 bits or more, of one type.
    kPlain,
    // (a, b, a_zero, b_zero): 8-bit operands of either sign, giving the int32 sum of
    // (a - a_zero)(b - b_zero). Zero points have their operand's type and rank, and broadcast to
    // [..., M, 1] and [..., 1, N].
    kInteger,
    // (a, b, scale, zero): float a; b is [K, N] in 4- or 8-bit integers and stands for
    // (b - zero) * scale, both [ceil(K / block), N]; zero has any numeric type. The batch axes of
    // a are its own.
    kBlockQuantized,
  };

  Form form = Form::kPlain;
  int64_t block = 0;
};

// A sliding window over the axes after the first two. Pads may be negative.
struct Window {
  std::vector<int64_t> size;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<Dim> pads_begin;
  std::vector<Dim> pads_end;
};

// (x [N, C, ...], w [M, C / groups, ...]); when transposed, w is [C, M / groups, ...] and the pads
// crop the output. The integer form is (x, w, x_zero [1], w_zero [1] or [M]): 8-bit operands of
// either sign, an int32 result, and padding that reads as x_zero.
struct ConvOp {
  Window window;
  int64_t groups = 1;
  bool transposed = false;
  bool integer = false;
};

// Only elements inside the input are combined.
struct PoolOp {
  enum class Kind {
    kMax,
    kSum,
    kAverage,
    // Divides by the number of taps inside the padded input.
    kAverageWithPads,
  };

  Kind kind;
  Window window;
};

struct SoftmaxOp {
  std::vector<int> axes;
  bool log = false;
};

// (x - mean) / sqrt(variance + epsilon) over the axes; without `center`, x / sqrt(mean(x²) +
// epsilon). Scale and bias follow as a Map.
struct NormOp {
  std::vector<int> axes;
  float epsilon;
  bool center = true;
};

// (q [..., M, D], k [..., D, N], v [..., N, E]), of equal rank with batch extents of 1 broadcast:
// softmax(score) v. The node's prologue makes the score from Result, which is q k, over the domain
// [..., M, N]. Query heads that share a key head lie along a batch axis where k and v broadcast.
struct AttentionOp {
  // Probabilities that are NaN, as in a wholly masked row, count as 0.
  bool nan_is_zero = false;
  // An operand after v, int32 [..., M, 2] with extents of 1 broadcast: the first key that each
  // query sees, and the end of them. The others score minus infinity, and may be left unread.
  bool has_range = false;
  // A last operand, float [..., M, 1] likewise: the score of one more key, whose value is 0.
  bool has_sink = false;

  int operand_count() const { return 3 + (has_range ? 1 : 0) + (has_sink ? 1 : 0); }
};

// A whole recurrent layer over T steps, D directions, B sequences and H units, with ONNX's gate
// order and equations. Inputs:
//   gates [T, D, B, G * H]  the input's projection plus every bias that can be added up front
//   weights [D, G * H, H], initial_h [D, B, H], initial_c [D, B, H] (read by kLstm alone)
//   extra [D, 3 * H]        kLstm: peepholes; kGru: the candidate's recurrent bias, in the first H
//   lengths [B]             int32, clamped to 0..T
// The result is [T + 2, D, B, H]: each step's h (0 past a sequence's end), the last h, the last c.
struct RecurrentOp {
  enum class Cell { kRnn, kGru, kLstm };

  Cell cell;
  std::vector<bool> reversed;  // For each direction.
  // Functions of Result, clipping included: 1, 2 or 3 (f, g, h) for each direction in turn.
  std::vector<Expr> activations;
  bool linear_before_reset = false;
  bool couple_input_forget = false;
};

// (a [P, K], w [G, N, K], groups [P]): row p of the result [P, N] is a[p] times the transpose of
// w[groups[p]]. The groups are int32, clamped to their range; sorted ones are faster. With `block`
// above 0, (scale, zero) follow, both [G, N, ceil(K / block)], and w stands for (w - zero) * scale.
// It then holds uint8s, each with 8 / bits codes, the first in the lowest bits.
struct GroupedMatMulOp {
  int64_t block = 0;
  int bits = 8;
};

// Linear attention over T tokens in float32. Each of H heads has a state S [K, V], and for each
// token
//   S = retention * S,  S += k (rate * (v - S' k))' or without `delta` S += k v',  y = scale * S'
//   q.
// Inputs:
//   q [B, T, Q, K], k [B, T, at most H, K], v [B, T, H, V]   neighbours share a head where there
//   are fewer state [B, H, K, V], retention [B, T, H, K or 1], rate [B, T, H]
// The result has V columns: the rows of y [B, T, max(Q, H)], then those of the last few states
// [any, B, H, K], oldest first.
struct LinearAttentionOp {
  bool delta;
  float scale;
};

// Scale and zero point have x's rank and broadcast, except that with `block` above 0 each of their
// elements along `axis` covers that many of x. They stay explicit until the quantize pass.
struct Quantization {
  int axis = 0;
  int64_t block = 0;
};
// (x, scale, zero): x / scale, rounded to even, plus zero, saturated to zero's integer type.
struct QuantizeOp : Quantization {};
// (x, scale, zero): (x - zero) * scale, for integer x and zero of one type.
struct DequantizeOp : Quantization {};

using Op = std::variant<InputOp, ConstantOp, MapOp, ReshapeOp, BroadcastOp, ReinterpretOp,
                        TransposeOp, SliceOp, ConcatOp, ScatterOp, ReduceOp, PrefixOp, SortOp,
                        MatMulOp, ConvOp, PoolOp, SoftmaxOp, NormOp, AttentionOp, RecurrentOp,
                        GroupedMatMulOp, LinearAttentionOp, QuantizeOp, DequantizeOp, AppendOp>;

// "Map", "Conv", ...
const char* Name(const Op& op);

}  // namespace onnxcl::ir
