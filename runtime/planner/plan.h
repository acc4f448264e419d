#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/cl/program_source.h"
#include "runtime/ir/graph.h"

namespace onnxcl::planner {

// Every storage starts at a multiple of this many bytes, and its size is rounded up to one. A
// caller's own buffer is only known to start at one, and to be a multiple of 4 bytes long.
inline constexpr int64_t kStorageAlignment = 128;

inline constexpr int kCounterCount = 4096;

// A stretch of device memory.
struct Storage {
  enum class Kind {
    kInput,      // Graph input `index`. Never written.
    kOutput,     // Graph output `index`, dense and row-major.
    kTemporary,  // In the arena, alive from the first launch that names it to the last.
    kUploaded,   // A buffer of its own holding `tensor`.
    kPrepared,   // A buffer of its own that launches in Plan::preparation fill once.
    kFault,      // An int32, 0 before a run. A launch that meets a bad index stores its number.
    kCounters,   // kCounterCount int32s, 0 before every launch: one that counts puts them back.
  };

  Kind kind = Kind::kTemporary;
  Dim bytes;
  int index = 0;
  Tensor tensor;
  // kUploaded and kPrepared: equal keys mean equal contents, across all plans of one model.
  std::string key;
};

// A strided view of a storage, in elements.
struct Operand {
  int storage = -1;
  DType dtype = DType::kFloat32;
  Shape shape;
  std::vector<Dim> strides;
  Dim offset;
  // The same in every run, so that copies and packings of it are made only once.
  bool is_constant = false;
  // Hooks read its aligned vectors through an image of its storage, which the launch must not
  // write.
  bool as_image = false;

  int rank() const { return static_cast<int>(shape.size()); }
};

struct Argument {
  enum class Kind {
    // Two kernel arguments: the cl_mem, and as a cl_ulong the storage's byte offset plus `value`.
    // Without a storage the cl_mem is null, which some drivers launch more quickly.
    kBuffer,
    // A read-only 2D image of 4-channel `image_dtype` pixels over a whole kPrepared storage:
    // `value` pixels wide (also the pitch) and `image_height` high.
    kImage,
    // A read-only image1d_buffer_t of 4-channel `image_dtype` texels over a whole storage.
    kTexels,
    kInt,           // `value` as a cl_int.
    kLaunchNumber,  // As a cl_int, the launch's position plus 1: what it stores in kFault.
    kLong,          // `value` as a cl_long.
    kDivisor,       // MakeDivisor(value) as a cl_uint2.
    kBits,          // The low `size` bytes of `bits`.
  };

  Kind kind;
  Dim value;
  int storage = -1;
  bool written = false;
  uint64_t bits = 0;
  int size = 0;
  DType image_dtype = DType::kFloat32;
  int64_t image_height = 0;
};

inline constexpr int kMostAnchors = 4;
// Marks the offset of a kBuffer whose cl_mem is that anchor. See Launch::anchors.
constexpr uint64_t AnchorBit(int anchor) { return uint64_t{1} << (64 - kMostAnchors + anchor); }

// {multiplier, shift} with n / divisor == (mul_hi(n, multiplier) + n) >> shift for 0 <= n < 2^31.
std::array<uint32_t, 2> MakeDivisor(int64_t divisor);

// Lanes of the vectors in which Launch::packs_numbers passes them.
constexpr int kPackedNumbers = 16;

struct Launch {
  // Launches with the same text share the object.
  std::shared_ptr<const ocl::ProgramSource> program;
  std::vector<Argument> arguments;
  // The kernel takes its memory objects first, then all its numbers in order, each in a lane of a
  // cl_ulong16. Some drivers charge every launch for each argument, and most for a buffer.
  bool packs_numbers = false;
  // So this many cl_mems come first, for the buffers that hold several operands, such as the arena.
  // The own cl_mem of each of those is null, and stays only to say that it aliases no other.
  int anchors = 0;
  // Unused cl_mems after the others, and unused cl_ulong16s at the end, which give all kernels of a
  // family (see ProgramSource) the same parameters.
  int spare_buffers = 0;
  int spare_vectors = 0;
  // Stays out of Plan::preparation though it reads only constants, so its result is not kept.
  bool every_run = false;
  // Work-groups along each axis; the global size is groups * local.
  std::array<Dim, 3> groups = {1, 1, 1};
  std::array<int64_t, 3> local = {1, 1, 1};
  // Enqueued whole this many times with the same arguments. The kernel counts its own turns.
  Dim repeats = 1;
  // It needs more registers or local memory than a chain has.
  bool outgrows_chains = false;
  // If this is a weight, then in a chain the kernel starts before its other inputs are there.
  int early_storage = -1;

  std::string variant;
  std::string parameters;  // "m0=4,n0=4"
  ir::Origins origins;
  // The id of the node that it was emitted for, or of that one's claimant. -1 in a final copy.
  int node = -1;
  // Its place in the order of emission, the preparation included.
  int number = 0;
  Dim flops;
  Dim bytes_moved;
};

// An ONNX tensor that is in memory once `after_launch` has run.
struct Watchpoint {
  int after_launch;
  std::string name;
  Operand operand;
};

struct TensorType {
  DType dtype;
  Shape shape;
};

// How a device runs consecutive launches as one, a chain. See include/chain_table.cl.
struct ChainLimits {
  // Of the chain's own launch.
  int64_t groups = 1;
  int64_t group_size = 1;
  int64_t local_bytes = 0;
  // A member's group size is a multiple of this.
  int64_t lockstep_items = 1;
  int fewest_launches = 3;
  // Larger launches stay apart. Work is in flops, and a byte counts as several.
  int64_t most_items = 0;
  int64_t most_work = 0;
  int64_t least_part_work = 1;
  // A chain with few parts gets fewer groups.
  int64_t fewest_group_parts = 1;
};

struct Chaining : ChainLimits {
  // What precedes all members in the program, and what follows each.
  std::string text;
  std::string member_text;
  std::string build_options;
};

struct CacheUpdates;

// Everything needed to run a graph for any sizes that pass its guards. Immutable.
struct Plan {
  std::shared_ptr<const SymbolTable> symbols;
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  std::vector<Storage> storages;
  // Run once, in order, as far as the kPrepared storages that `launches` read are not there yet.
  // They name only kUploaded and kPrepared storages, and each writes exactly one.
  std::vector<Launch> preparation;
  std::vector<Launch> launches;
  std::vector<Watchpoint> watchpoints;
  // Null if no output grows in place.
  std::shared_ptr<const CacheUpdates> cache_updates;
  std::optional<Chaining> chaining;
};

}  // namespace onnxcl::planner
