// The C API of onnxcl, which runs ONNX models on any OpenCL device.
//
// - A function that can fail returns a status, and onnxcl_last_error() then says why. On failure
//   its results are null.
// - Release each handle that a function gives through a result parameter, in any order: a handle
//   keeps alive what it depends on. Releasing null does nothing.
// - Pointers that functions return are borrowed from the handle, and are null for a null handle or
//   an index out of range. The structs behind them may gain fields at the end.
// - Devices, models and values may be shared between threads. A context does one thing at a time.
// - Text is UTF-8.

#ifndef ONNXCL_ONNXCL_H_
#define ONNXCL_ONNXCL_H_

#include <stddef.h>
#include <stdint.h>

#define ONNXCL_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnxcl_options onnxcl_options;
typedef struct onnxcl_device onnxcl_device;
typedef struct onnxcl_device_list onnxcl_device_list;
typedef struct onnxcl_model onnxcl_model;
typedef struct onnxcl_context onnxcl_context;
typedef struct onnxcl_queue onnxcl_queue;
typedef struct onnxcl_state onnxcl_state;
typedef struct onnxcl_value onnxcl_value;

// Says that the library no longer reads the caller's memory. It may come on any thread, and comes
// exactly once, even if the call that was given it fails.
typedef void (*onnxcl_release_fn)(void* user_data);

// Called often during a long call, on its thread. Returning 0 lets the call go on, and anything
// else makes it fail with ONNXCL_CANCELLED.
typedef int32_t (*onnxcl_progress_fn)(void* user_data, int64_t done, int64_t total);

// ---- Version and errors

typedef int32_t onnxcl_status;
enum {
  ONNXCL_OK = 0,
  ONNXCL_INVALID_ARGUMENT = 1,  // Also an input that the model does not accept.
  ONNXCL_INVALID_MODEL = 2,
  ONNXCL_UNSUPPORTED = 3,
  ONNXCL_LIMIT_EXCEEDED = 4,  // Also a lack of host memory.
  ONNXCL_NO_DEVICE = 5,
  ONNXCL_DEVICE_ERROR = 6,
  ONNXCL_CANCELLED = 7,
  ONNXCL_INTERNAL_ERROR = 8
};

// "MAJOR.MINOR.PATCH".
ONNXCL_API const char* onnxcl_version(void);
// The message of this thread's latest failure, valid until its next one.
ONNXCL_API const char* onnxcl_last_error(void);

// ---- Options

enum { ONNXCL_LOG_PROGRESS = 0, ONNXCL_LOG_INFO = 1, ONNXCL_LOG_WARNING = 2 };
// May be called from several threads at once, for as long as the device lives.
typedef void (*onnxcl_log_fn)(void* user_data, int32_t level, const char* message);

// The contents of an external weights file: either `data`, or else a range of the file `fd`.
typedef struct onnxcl_external_data {
  const void* data;
  int32_t fd;
  int64_t offset;  // In the file.
  int64_t size;    // For a file, -1 means the rest.
  // Optional. Without it `data` is copied. For a file it is called as soon as `fd` may be closed.
  onnxcl_release_fn release;
  void* release_data;
} onnxcl_external_data;
// Fills `result` for the file that the model calls `location`. Called only while a model loads.
// `location` comes from the model: check it before using it as a path.
typedef onnxcl_status (*onnxcl_external_fn)(void* user_data, const char* location,
                                            onnxcl_external_data* result);

ONNXCL_API onnxcl_status onnxcl_options_create(onnxcl_options** options);
ONNXCL_API void onnxcl_options_release(onnxcl_options* options);
// An unknown key or a bad value is an error.
//   device          "gpu", "cpu", an index or part of a name; default: the best GPU, else a CPU
//                   "reference" is the host, without OpenCL, and very slow
//   fallback        "reference" takes that if no OpenCL device is found; default "none"
//   slice_ms        long launches are cut to about this, so that the screen can be drawn; "0" cuts
//                   none; default: a few on phones, else "0"
//   precision       "fp32" (default), "tf32", "fp16" or "fp16-fast"
//   precision_file  the precision and float32 nodes that `onnx-run compare --fix` found
//   cache_dir       for compiled programs; "" keeps none; default: $XDG_CACHE_HOME/onnxcl
//   tuning_file     results of `onnx-run tune`; default: the device's file in cache_dir
//   flush_interval  launches between flushes of the queue; default "0": one flush a run
//   last_position   an output of [batch, positions, classes] that keeps only its last position
//   top_k           those keep only their k highest values, and gain an output NAME_indices
// docs/embedding.md lists the rest.
ONNXCL_API onnxcl_status onnxcl_options_set(onnxcl_options* options, const char* key,
                                            const char* value);
// By default nothing is logged.
ONNXCL_API onnxcl_status onnxcl_options_set_log(onnxcl_options* options, onnxcl_log_fn log,
                                                void* user_data);
// By default external weights are mapped from beside the model's path.
ONNXCL_API onnxcl_status onnxcl_options_set_external_data(onnxcl_options* options,
                                                          onnxcl_external_fn read, void* user_data);
// Replaces an initializer of the main graph by a host tensor of its type and shape, without a copy:
// wrapped memory must stay valid and unchanged for as long as the model lives.
ONNXCL_API onnxcl_status onnxcl_options_set_initializer(onnxcl_options* options, const char* name,
                                                        const onnxcl_value* tensor);
// Uses the application's cl_context and one of its cl_device_ids. Opening the device retains them.
ONNXCL_API onnxcl_status onnxcl_options_set_cl_context(onnxcl_options* options, void* context,
                                                       void* device_id);
// Loads models on a device that is already open, so that they share programs and device tensors.
ONNXCL_API onnxcl_status onnxcl_options_set_device(onnxcl_options* options,
                                                   const onnxcl_device* device);

// ---- Devices

enum {
  ONNXCL_DEVICE_GPU = 0,
  ONNXCL_DEVICE_CPU = 1,
  ONNXCL_DEVICE_OTHER = 2,
  ONNXCL_DEVICE_REFERENCE = 3  // Its tensors are all on the host, and it has no OpenCL objects.
};

typedef struct onnxcl_device_info {
  int32_t index;
  int32_t type;
  const char* name;
  const char* vendor;
  const char* platform;
  const char* driver_version;
  const char* extensions;
  int64_t compute_units;
  int64_t global_memory_bytes;
} onnxcl_device_info;

// Fails with ONNXCL_NO_DEVICE, and a message that lists what was tried, if there is no OpenCL.
ONNXCL_API onnxcl_status onnxcl_device_list_create(onnxcl_device_list** list);
ONNXCL_API void onnxcl_device_list_release(onnxcl_device_list* list);
ONNXCL_API size_t onnxcl_device_list_count(const onnxcl_device_list* list);
ONNXCL_API const onnxcl_device_info* onnxcl_device_list_get(const onnxcl_device_list* list,
                                                            size_t index);

// Here and below, null options mean the defaults.
ONNXCL_API onnxcl_status onnxcl_device_open(const onnxcl_options* options, onnxcl_device** device);
ONNXCL_API void onnxcl_device_release(onnxcl_device* device);
ONNXCL_API const onnxcl_device_info* onnxcl_device_get_info(const onnxcl_device* device);
ONNXCL_API void* onnxcl_device_cl_context(const onnxcl_device* device);
ONNXCL_API void* onnxcl_device_cl_device_id(const onnxcl_device* device);
// Tests and times the device's kernels, which takes minutes, and writes a JSON file that holds
// nothing personal. Unless null, `filter` picks the cases whose names hold it. `progress` may be
// null, and is called on other threads too.
ONNXCL_API onnxcl_status onnxcl_device_write_report(const onnxcl_device* device, const char* path,
                                                    const char* filter, onnxcl_progress_fn progress,
                                                    void* user_data);

// ---- Values: tensors, sequences of tensors, and the empty optional

// Numbered as in ONNX. Elements of 4 and 2 bits share bytes, the first in the lowest bits.
typedef int32_t onnxcl_dtype;
enum {
  ONNXCL_FLOAT32 = 1,
  ONNXCL_UINT8 = 2,
  ONNXCL_INT8 = 3,
  ONNXCL_UINT16 = 4,
  ONNXCL_INT16 = 5,
  ONNXCL_INT32 = 6,
  ONNXCL_INT64 = 7,
  ONNXCL_STRING = 8,
  ONNXCL_BOOL = 9,
  ONNXCL_FLOAT16 = 10,
  ONNXCL_FLOAT64 = 11,
  ONNXCL_UINT32 = 12,
  ONNXCL_UINT64 = 13,
  ONNXCL_BFLOAT16 = 16,
  ONNXCL_FLOAT8E4M3FN = 17,
  ONNXCL_FLOAT8E4M3FNUZ = 18,
  ONNXCL_FLOAT8E5M2 = 19,
  ONNXCL_FLOAT8E5M2FNUZ = 20,
  ONNXCL_UINT4 = 21,
  ONNXCL_INT4 = 22,
  ONNXCL_FLOAT4E2M1 = 23,
  ONNXCL_FLOAT8E8M0 = 24,
  ONNXCL_UINT2 = 25,
  ONNXCL_INT2 = 26,
  ONNXCL_FLOAT6E2M3 = 27,  // The 6-bit floats take a byte each.
  ONNXCL_FLOAT6E3M2 = 28
};
// "float32", ...; null for a number that is not a type.
ONNXCL_API const char* onnxcl_dtype_name(onnxcl_dtype dtype);

enum { ONNXCL_VALUE_NONE = 0, ONNXCL_VALUE_TENSOR = 1, ONNXCL_VALUE_SEQUENCE = 2 };

// Tensors are dense and row-major, and `bytes` must be exactly their size. This one copies `data`.
ONNXCL_API onnxcl_status onnxcl_tensor_create(onnxcl_dtype dtype, const int64_t* shape, size_t rank,
                                              const void* data, size_t bytes, onnxcl_value** value);
// Does not copy: `data` must stay valid until `release` is called or, if that is null, until the
// value and the sequences made from it are released. It may be rewritten between runs.
ONNXCL_API onnxcl_status onnxcl_tensor_wrap(onnxcl_dtype dtype, const int64_t* shape, size_t rank,
                                            const void* data, size_t bytes,
                                            onnxcl_release_fn release, void* release_data,
                                            onnxcl_value** value);
// Retains a cl_mem of the device's context. Finish the commands that write it before a run.
ONNXCL_API onnxcl_status onnxcl_tensor_wrap_cl_mem(const onnxcl_device* device, onnxcl_dtype dtype,
                                                   const int64_t* shape, size_t rank, void* memory,
                                                   onnxcl_value** value);
// A device tensor of zeros that the application reads and writes in place, with no copy where the
// device shares the host's memory. A run or a queue that uses it has it until its next wait. Ask
// onnxcl_tensor_data again after that, as the address may have changed.
ONNXCL_API onnxcl_status onnxcl_tensor_create_shared(const onnxcl_device* device,
                                                     onnxcl_dtype dtype, const int64_t* shape,
                                                     size_t rank, onnxcl_value** value);
// Copies `count` strings, one for each element. Null `lengths` means that they end in a zero.
ONNXCL_API onnxcl_status onnxcl_tensor_create_strings(const int64_t* shape, size_t rank,
                                                      const char* const* strings,
                                                      const size_t* lengths, size_t count,
                                                      onnxcl_value** value);
// Shares the tensors' elements.
ONNXCL_API onnxcl_status onnxcl_sequence_create(const onnxcl_value* const* tensors, size_t count,
                                                onnxcl_value** value);
// An optional without content. One with content is passed as that content.
ONNXCL_API onnxcl_status onnxcl_none_create(onnxcl_value** value);
ONNXCL_API void onnxcl_value_release(onnxcl_value* value);

ONNXCL_API int32_t onnxcl_value_kind(const onnxcl_value* value);
// These give 0 or null for a value that is not a tensor.
ONNXCL_API onnxcl_dtype onnxcl_tensor_dtype(const onnxcl_value* value);
ONNXCL_API size_t onnxcl_tensor_rank(const onnxcl_value* value);
ONNXCL_API const int64_t* onnxcl_tensor_shape(const onnxcl_value* value);
ONNXCL_API size_t onnxcl_tensor_element_count(const onnxcl_value* value);
ONNXCL_API size_t onnxcl_tensor_byte_size(const onnxcl_value* value);
ONNXCL_API int32_t onnxcl_tensor_on_device(const onnxcl_value* value);
// Null for strings, and for device tensors other than a shared one that is not in use. The outputs
// of a run are aligned for their type.
ONNXCL_API const void* onnxcl_tensor_data(const onnxcl_value* value);
// Null for host tensors. The elements start at offset 0; the buffer may be larger. A cache that
// grew in place is copied for this, once, and again by each run that it is fed to.
ONNXCL_API void* onnxcl_tensor_cl_mem(const onnxcl_value* value);
// Ends in a zero, and may hold others. `length` may be null.
ONNXCL_API const char* onnxcl_tensor_string(const onnxcl_value* value, size_t index,
                                            size_t* length);

ONNXCL_API size_t onnxcl_sequence_length(const onnxcl_value* value);
ONNXCL_API onnxcl_status onnxcl_sequence_get(const onnxcl_value* value, size_t index,
                                             onnxcl_value** tensor);

// ---- Models

// An input or output as the model declares it.
typedef struct onnxcl_value_info {
  const char* name;
  onnxcl_dtype dtype;
  int32_t rank;                  // -1 if it is not declared.
  const int64_t* shape;          // -1 for a size that is chosen at run time.
  const char* const* dim_names;  // "" for an axis without a name.
  int32_t is_sequence;
  int32_t is_optional;
} onnxcl_value_info;

// What a model says about itself. Text that it leaves out is "".
typedef struct onnxcl_metadata {
  const char* producer_name;
  const char* producer_version;
  const char* domain;
  const char* description;
  const char* graph_name;
  const char* graph_description;
  int64_t version;
  size_t property_count;
} onnxcl_metadata;

// An entry of a model's metadata_props, such as its labels or sample rate.
typedef struct onnxcl_property {
  const char* key;
  const char* value;  // Ends in a zero, and may hold others.
  size_t value_length;
} onnxcl_property;

// Maps the file, which must not change while the model or its outputs live.
ONNXCL_API onnxcl_status onnxcl_model_load_file(const char* path, const onnxcl_options* options,
                                                onnxcl_model** model);
// Copies `data` if `release` is null, and otherwise reads it in place until `release` is called.
ONNXCL_API onnxcl_status onnxcl_model_load_memory(const void* data, size_t size,
                                                  onnxcl_release_fn release, void* release_data,
                                                  const onnxcl_options* options,
                                                  onnxcl_model** model);
// Maps `size` bytes at any `offset`; -1 means the rest. `fd` may be closed afterwards.
ONNXCL_API onnxcl_status onnxcl_model_load_fd(int32_t fd, int64_t offset, int64_t size,
                                              const onnxcl_options* options, onnxcl_model** model);
ONNXCL_API void onnxcl_model_release(onnxcl_model* model);

ONNXCL_API const onnxcl_device* onnxcl_model_device(const onnxcl_model* model);
// Inputs that have initializers are left out.
ONNXCL_API size_t onnxcl_model_input_count(const onnxcl_model* model);
ONNXCL_API size_t onnxcl_model_output_count(const onnxcl_model* model);
ONNXCL_API const onnxcl_value_info* onnxcl_model_input(const onnxcl_model* model, size_t index);
ONNXCL_API const onnxcl_value_info* onnxcl_model_output(const onnxcl_model* model, size_t index);
// An output, with what can be worked out of the rank and sizes that the model leaves out.
ONNXCL_API onnxcl_status onnxcl_model_infer_output(const onnxcl_model* model, size_t index,
                                                   const onnxcl_value_info** info);
// An output of ZipMap is a matrix with a row for each map. This gives the int64s or strings that
// name its columns, and for any other output a value of ONNXCL_VALUE_NONE.
ONNXCL_API onnxcl_status onnxcl_model_output_keys(const onnxcl_model* model, size_t index,
                                                  onnxcl_value** keys);
// The inputs whose initializers are only defaults. The option feed_initializer makes one an input.
ONNXCL_API size_t onnxcl_model_overridable_count(const onnxcl_model* model);
ONNXCL_API const onnxcl_value_info* onnxcl_model_overridable(const onnxcl_model* model,
                                                             size_t index);
ONNXCL_API const onnxcl_metadata* onnxcl_model_metadata(const onnxcl_model* model);
// In the order of their keys.
ONNXCL_API const onnxcl_property* onnxcl_model_property(const onnxcl_model* model, size_t index);

// `node` is its name, or else that of its first output.
typedef void (*onnxcl_unsupported_fn)(void* user_data, const char* node, const char* op_type,
                                      const char* reason);
// Reports the nodes of a model that cannot run, for their attributes or for the types and ranks of
// their inputs, as far as those follow from the model's declarations. Needs no device.
ONNXCL_API onnxcl_status onnxcl_find_unsupported(const void* data, size_t size,
                                                 const onnxcl_options* options,
                                                 onnxcl_unsupported_fn report, void* user_data);

// ---- State: outputs that are the next run's inputs, such as a key-value cache

typedef struct onnxcl_state_pair {
  size_t input;  // Positions in the model's inputs and outputs.
  size_t output;
} onnxcl_state_pair;

// Pairs each of `count` inputs with an output, by name. With a count of 0 they are found by the
// usual names, which docs/state.md lists. It starts from zeros, and from caches without entries.
// Calls on one state take turns.
ONNXCL_API onnxcl_status onnxcl_state_create(const onnxcl_model* model, const char* const* inputs,
                                             const char* const* outputs, size_t count,
                                             onnxcl_state** state);
// Moves no data until the two go different ways.
ONNXCL_API onnxcl_status onnxcl_state_copy(const onnxcl_state* state, onnxcl_state** copy);
ONNXCL_API void onnxcl_state_release(onnxcl_state* state);
ONNXCL_API size_t onnxcl_state_pair_count(const onnxcl_state* state);
ONNXCL_API const onnxcl_state_pair* onnxcl_state_get_pair(const onnxcl_state* state, size_t index);
// What the next run takes for a pair, which no run changes; ONNXCL_VALUE_NONE before the first.
ONNXCL_API onnxcl_status onnxcl_state_get_value(const onnxcl_state* state, size_t index,
                                                onnxcl_value** value);
// The entries in the longest cache; 0 if there is none.
ONNXCL_API int64_t onnxcl_state_length(const onnxcl_state* state);
ONNXCL_API onnxcl_status onnxcl_state_reset(onnxcl_state* state);
// Keeps the first `length` entries of each cache. Recurrent state cannot be truncated.
ONNXCL_API onnxcl_status onnxcl_state_truncate(onnxcl_state* state, int64_t length);

// ---- Running

typedef struct onnxcl_run_report {
  int64_t launches;
  int64_t host_nodes;  // Nodes whose tensor arithmetic ran on the host.
  int64_t waits;       // Times that the host waited for the device.
  int64_t arena_bytes;
  int64_t arena_lower_bound_bytes;
  int64_t weight_bytes;
  int64_t device_bytes;
  double compile_ms;
  // Totals of the device since it was opened.
  int64_t programs_built;
  int64_t programs_from_cache;
  int64_t allocations;
  // Of this run again: the parts of the model that it had to plan.
  int64_t graphs_compiled;
} onnxcl_run_report;

// Zero it, and set struct_size to its sizeof, so that later versions can add fields.
typedef struct onnxcl_run_options {
  size_t struct_size;
  // Null, or for each output whether it stays on the device.
  const uint8_t* keep_on_device;
  // Whether to fill onnxcl_context_report(), which takes a little time.
  int32_t report;
  // Null, or a state of this model. It supplies those of its inputs that are null, and takes its
  // outputs, which come back null. A run that fails or is cancelled leaves it as it was.
  onnxcl_state* state;
  // Null, or the name of each input given. They may then come in any order, and those that are
  // state or optional may be left out.
  const char* const* input_names;
  // Null, or for each output null or a tensor of its type and shape to write it to: in the
  // application's own memory, in its cl_mem, or shared. The output is then that tensor.
  const onnxcl_value* const* destinations;
} onnxcl_run_options;

// A queue and working memory for one run at a time. A model's contexts share its weights.
ONNXCL_API onnxcl_status onnxcl_context_create(const onnxcl_model* model, onnxcl_context** context);
ONNXCL_API void onnxcl_context_release(onnxcl_context* context);
// Inputs and outputs are in the model's order. The first run with a new class of shapes compiles.
// All device work has ended on return. `options` may be null.
ONNXCL_API onnxcl_status onnxcl_context_run(onnxcl_context* context,
                                            const onnxcl_value* const* inputs, size_t input_count,
                                            onnxcl_value** outputs, size_t output_count,
                                            const onnxcl_run_options* options);
// From any thread: makes the call in progress, if there is one, fail with ONNXCL_CANCELLED.
ONNXCL_API void onnxcl_context_cancel(onnxcl_context* context);
// Of the latest successful run that asked for one; null before that.
ONNXCL_API const onnxcl_run_report* onnxcl_context_report(const onnxcl_context* context);

// Give the value with its tensors on the device, or on the host. Strings stay on the host.
ONNXCL_API onnxcl_status onnxcl_context_to_device(onnxcl_context* context,
                                                  const onnxcl_value* value, onnxcl_value** result);
ONNXCL_API onnxcl_status onnxcl_context_to_host(onnxcl_context* context, const onnxcl_value* value,
                                                onnxcl_value** result);
// Copies a numeric tensor, from the host or the device, into the caller's buffer.
ONNXCL_API onnxcl_status onnxcl_context_read(onnxcl_context* context, const onnxcl_value* value,
                                             void* buffer, size_t capacity);

// ---- Preparing

// Zero it, and set struct_size to its sizeof.
typedef struct onnxcl_prepare_options {
  size_t struct_size;
  // Each is "NAME=SIZE", "NAME=FIRST:LAST", "NAME=FIRST:LAST:STEP", or "NAME=A+B" for a sum of
  // other dimensions and numbers. NAME is a dimension's, or "INPUT.shape[AXIS]". Others are 1.
  const char* const* dims;
  size_t dim_count;
  // Null, or for each input null or what runs will give it: for one whose values decide what is
  // compiled, such as a sample rate, or that has no declared shape.
  const onnxcl_value* const* examples;
  // As runs will have them, since a cache that stays on the device is compiled differently.
  const uint8_t* keep_on_device;
  const onnxcl_state* state;
  // Time to spend first on a search for quicker kernels. It needs a cache_dir or a tuning_file.
  double tune_seconds;
  // Whether to build the program of onnxcl_queue_convert too.
  int32_t frames;
  onnxcl_progress_fn progress;
  void* progress_data;
} onnxcl_prepare_options;

typedef struct onnxcl_prepare_report {
  int64_t graphs_compiled;
  int64_t sizes_tried;
  int64_t sizes_refused;    // Those that the model does not take.
  int32_t is_exhaustive;    // Every size was tried, and not only samples.
  int32_t depends_on_data;  // Inputs with other values may still compile.
  // Totals of the device since it was opened.
  int64_t programs_built;
  int64_t programs_from_cache;
} onnxcl_prepare_report;

// Compiles now all that runs with those sizes would, for every context of the model. What was done
// before a failure is kept. `options` and `report` may be null; the context owns the report.
ONNXCL_API onnxcl_status onnxcl_context_prepare(onnxcl_context* context,
                                                const onnxcl_prepare_options* options,
                                                const onnxcl_prepare_report** report);

// ---- Queues: work that is not waited for
//
// A queue does its work in order, so one model's outputs can be the next one's inputs at once.
// Until its next wait, host memory that the work uses must stay and must not be touched, and other
// queues refuse the work's results. Calls on a queue and on its contexts take turns.

typedef struct onnxcl_queue_statistics {
  int64_t waits;
  int64_t copies;  // To, from and within the device.
  int64_t copied_bytes;
  int64_t replays;          // Graphs that were queued from a recording.
  int64_t imported_frames;  // Hardware buffers that were read in place.
  // Totals of the device since it was opened.
  int64_t allocations;
  int64_t programs_built;
} onnxcl_queue_statistics;

// `message` is null with ONNXCL_OK, and lasts for the call.
typedef void (*onnxcl_done_fn)(void* user_data, onnxcl_status status, const char* message);

// `cl_queue` is null, or the application's in-order cl_command_queue, which is retained.
ONNXCL_API onnxcl_status onnxcl_queue_create(const onnxcl_device* device, void* cl_queue,
                                             onnxcl_queue** queue);
ONNXCL_API void onnxcl_queue_release(onnxcl_queue* queue);
// The model must have been loaded on the queue's device.
ONNXCL_API onnxcl_status onnxcl_context_create_on(const onnxcl_model* model, onnxcl_queue* queue,
                                                  onnxcl_context** context);
// As onnxcl_context_run on a context with a queue, but it returns once the work is queued, and
// outputs without a destination stay on the device. It waits only where the model needs a computed
// value on the host. A state advances at once, so reset it if the wait fails.
ONNXCL_API onnxcl_status onnxcl_context_enqueue(onnxcl_context* context,
                                                const onnxcl_value* const* inputs,
                                                size_t input_count, onnxcl_value** outputs,
                                                size_t output_count,
                                                const onnxcl_run_options* options);
// As onnxcl_context_read, but the buffer is filled by the next wait.
ONNXCL_API onnxcl_status onnxcl_queue_read(onnxcl_queue* queue, const onnxcl_value* value,
                                           void* buffer, size_t capacity);
// Later work starts only after this cl_event.
ONNXCL_API onnxcl_status onnxcl_queue_after_cl_event(onnxcl_queue* queue, void* event);
// Gives a cl_event, for the caller to release, that completes with the work so far. Results on the
// device are then ready for the application's own commands; those on the host still need a wait.
ONNXCL_API onnxcl_status onnxcl_queue_mark(onnxcl_queue* queue, void** event);
// Waits for all work so far, and fails if any of it did, as for an index out of range.
ONNXCL_API onnxcl_status onnxcl_queue_wait(onnxcl_queue* queue);
// Has another thread do that wait, and then call `done`, which may use the queue. Calls meanwhile
// take their turn after the wait, so frames that are to overlap need a queue each.
ONNXCL_API onnxcl_status onnxcl_queue_notify(onnxcl_queue* queue, onnxcl_done_fn done,
                                             void* user_data);
// Totals since the queue was made. They are overwritten by the next call.
ONNXCL_API const onnxcl_queue_statistics* onnxcl_queue_get_statistics(onnxcl_queue* queue);

// ---- Camera frames

enum {
  ONNXCL_FORMAT_RGBA = 0,   // One plane.
  ONNXCL_FORMAT_NV12 = 1,   // Y, then U and V in turn for each 2 x 2 pixels.
  ONNXCL_FORMAT_NV21 = 2,   // Y, then V and U in turn.
  ONNXCL_FORMAT_YUV420 = 3  // Y, U and V, as Android's YUV_420_888 or I420.
};
// Video, and OpenCV's cvtColor, have Y from 16 to 235. Android's cameras and JPEG are BT601_FULL.
enum { ONNXCL_BT601 = 0, ONNXCL_BT601_FULL = 1, ONNXCL_BT709 = 2, ONNXCL_BT709_FULL = 3 };
enum { ONNXCL_FIT_STRETCH = 0, ONNXCL_FIT_CROP = 1, ONNXCL_FIT_LETTERBOX = 2 };
enum { ONNXCL_COLORS_RGB = 0, ONNXCL_COLORS_BGR = 1, ONNXCL_COLORS_GRAY = 2 };

// A plane that is all zeros follows the one before, in its memory and with its row stride.
typedef struct onnxcl_plane {
  const void* data;  // Host memory of `size` bytes,
  size_t size;
  const onnxcl_value* tensor;  // or else the bytes of a tensor, which may be on the device.
  int64_t offset;              // Of the first pixel.
  int32_t row_stride;          // In bytes; 0 leaves no gaps.
  int32_t pixel_stride;
} onnxcl_plane;

// Zero it, and set struct_size to its sizeof.
typedef struct onnxcl_frame {
  size_t struct_size;
  int32_t format;
  int32_t color_space;
  int32_t width;
  int32_t height;
  onnxcl_plane planes[3];
  // Instead of `format` and `planes`: a finished AHardwareBuffer of RGBA or YUV that the CPU may
  // read. It is read in place if the driver can, and else copied. Needs Android 10.
  void* hardware_buffer;
  int32_t rotation;  // The clockwise degrees that make it upright: a multiple of 90.
  int32_t mirror;    // Left for right, after the rotation.
} onnxcl_frame;

typedef struct onnxcl_rectangle {
  int32_t left;
  int32_t top;
  int32_t width;
  int32_t height;
} onnxcl_rectangle;

// Zero it, and set struct_size to its sizeof. Only the width and height have no default.
typedef struct onnxcl_conversion {
  size_t struct_size;
  int32_t width;
  int32_t height;
  onnxcl_dtype dtype;     // Float32, which 0 also means, float16, uint8 or int8.
  int32_t channels_last;  // [1, height, width, channels] instead of [1, channels, height, width].
  int32_t colors;
  onnxcl_rectangle region;  // The part of the upright frame to take; by default all.
  int32_t fit;
  int32_t antialias;  // Averages where the frame shrinks, instead of one bilinear sample.
  // Each channel becomes (level - mean) / std, for levels from 0 to 255. A std of 0 means 1.
  float mean[3];
  float std[3];
  float padding;  // The level of a letterbox's bars.
} onnxcl_conversion;

// Queues one launch that makes a device tensor of the frame.
ONNXCL_API onnxcl_status onnxcl_queue_convert(onnxcl_queue* queue, const onnxcl_frame* frame,
                                              const onnxcl_conversion* conversion,
                                              onnxcl_value** tensor);
// For mapping results back: `source`, in the upright frame, fills `target`, in the tensor.
ONNXCL_API onnxcl_status onnxcl_frame_placement(const onnxcl_frame* frame,
                                                const onnxcl_conversion* conversion,
                                                onnxcl_rectangle* source, onnxcl_rectangle* target);

#ifdef __cplusplus
}  // extern "C"
#endif

#endif  // ONNXCL_ONNXCL_H_
