/* The C interface, for frameworks in other languages. examples/c_api.c is a small framework.
 *
 * These rules hold for every function, unless its comment says otherwise:
 * - A null pointer, an index out of range or an unknown name or constant is an error.
 * - A function that fails changes nothing, but sets the handle that it would have made to null.
 * - A handle that a function makes is the caller's, to be freed once. Freeing null does nothing.
 * - Arguments are copied or reference-counted, so handles may be freed in any order.
 * - A string that a function gives lasts as long as the process.
 * - Any number of threads may share an ow_array, ow_stream or ow_event. Other handles are for one
 *   thread at a time.
 * - A null ow_context stands for the calling thread's current context.
 *
 * Operators, options, policy fields, counters, dtypes and layouts go by name, so that new ones
 * need no new function. Functions and constants are only ever added. */
#ifndef OPWEAVE_OPWEAVE_H
#define OPWEAVE_OPWEAVE_H

#include <dlpack/dlpack.h>
#include <stdint.h>

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(performance-enum-size, readability-identifier-naming): this is C. */

typedef struct ow_array ow_array;
typedef struct ow_fields ow_fields;
typedef struct ow_policy ow_policy;
typedef struct ow_context ow_context;
typedef struct ow_call ow_call;
typedef struct ow_stream ow_stream;
typedef struct ow_event ow_event;
typedef struct ow_engine_options ow_engine_options;
typedef struct ow_engine ow_engine;
typedef struct ow_graph ow_graph;
typedef struct ow_definition ow_definition;
typedef struct ow_operands ow_operands;

enum {
  OW_MAX_RANK = 8, /* The most axes of an array, and the most items of a list of integers. */
  OW_ABSENT = -1   /* Stands for an operand that a call does not have. */
};

/** The library's release, such as "0.2.0". */
const char* ow_version(void);

/* ---- Errors ---- */

/** OW_OK, or the opweave::ErrorCode of the same name. Treat an unknown value as a failure. */
typedef int32_t ow_status;
enum {
  OW_OK = 0,
  OW_ERROR_INVALID_ARGUMENT = 1,
  OW_ERROR_SHAPE = 2,
  OW_ERROR_DTYPE = 3,
  OW_ERROR_DEVICE = 4,
  OW_ERROR_OVERFLOW = 5,
  OW_ERROR_READ_ONLY = 6,
  OW_ERROR_OVERLAP = 7,
  OW_ERROR_UNSUPPORTED = 8,
  OW_ERROR_OUT_OF_MEMORY = 9,
  OW_ERROR_STRICT = 10,
  OW_ERROR_INTERNAL = 11,
  OW_ERROR_MISMATCH = 12,
  OW_ERROR_STORE = 13
};

/** The message of this thread's latest failure, or "". It lasts until the thread's next failure,
 * and is cut off at 4095 bytes. */
const char* ow_error_message(void);
/** For a callback that fails: makes `message` this thread's latest, and returns `status`. */
ow_status ow_set_error(ow_status status, const char* message);

/** Receives a warning, such as one about a damaged cache entry, on the thread that caused it. */
typedef void (*ow_warning_fn)(void* user, const char* message);
/** A null `handler` restores the default, which writes to standard error. */
ow_status ow_set_warning_handler(ow_warning_fn handler, void* user);

/* ---- Arrays ---- */

/** An array over the tensor's memory, read-only if the tensor is flagged so. On success the tensor
 * is the library's, and its deleter runs once nothing uses the memory, on whichever thread releases
 * the last reference. On failure it is still the caller's. */
ow_status ow_array_from_dlpack(DLManagedTensorVersioned* tensor, ow_array** array);

/** An array over the tensor's memory, which the caller keeps alive for as long as it is used.
 * `tensor` itself, its shape and its strides need not last. */
ow_status ow_array_borrow(const DLTensor* tensor, ow_array** array);

/** A tensor over the memory of a strided array, which it keeps alive until the caller runs its
 * deleter. A read-only or frozen array is flagged read-only. No stream is made to wait. */
ow_status ow_array_to_dlpack(const ow_array* array, DLManagedTensorVersioned** tensor);
/** The same for use in the stream `consumer`, which is made to wait for the context's stream and,
 * if the memory is the library's own, for any other stream that has used it. Such memory is then
 * freed in `consumer`'s stream order too. */
ow_status ow_array_to_dlpack_for(const ow_array* array, const ow_stream* consumer,
                                 ow_context* context, DLManagedTensorVersioned** tensor);

/** Uninitialized elements in the library's own memory. `dtype` is a name such as "f32" or "bf16".
 * `layout` is "row_major", "channels_last" or a tag such as "nhwc" or "nChw16c". `shape` may be
 * null if `rank` is 0. A GPU's memory is ready in the order of the context's stream. */
ow_status ow_array_empty(const char* dtype, int32_t rank, const int64_t* shape, const char* layout,
                         DLDevice device, ow_context* context, ow_array** array);
/** The same in the CPU's page-locked memory, for a transfer that does not block. */
ow_status ow_array_pinned(const char* dtype, int32_t rank, const int64_t* shape, const char* layout,
                          ow_array** array);

/** A copy on a device, in memory from the context's allocator. It keeps a dense layout. A copy on
 * the CPU is ready when this returns. */
ow_status ow_array_to_device(const ow_array* array, DLDevice device, ow_context* context,
                             ow_array** copy);

enum { OW_TRANSFER_NON_BLOCKING = 1 };
/** Copies between arrays of one dtype and shape, with any layouts and devices, in the order of the
 * context's streams. With OW_TRANSFER_NON_BLOCKING in `flags`, the caller leaves an array on the
 * CPU alone until the stream has done the copy. */
ow_status ow_array_transfer(const ow_array* from, const ow_array* to, uint32_t flags,
                            ow_context* context);

/** A copy in another layout, in memory from the context's allocator. */
ow_status ow_array_to_layout(const ow_array* array, const char* layout, ow_context* context,
                             ow_array** copy);

/** An immutable snapshot in memory from the context's allocator. Kernels pack it once and keep the
 * packed form; any other array is read afresh on every call. */
ow_status ow_array_freeze(const ow_array* array, ow_context* context, ow_array** frozen);

/** Frees the handle. The elements are freed with the last handle, call or tensor that holds
 * them. */
void ow_array_free(ow_array* array);

/** The number of axes and their sizes, which last as long as the handle. */
ow_status ow_array_shape(const ow_array* array, int32_t* rank, const int64_t** shape);
/** One stride for each axis, in elements, lasting as long as the handle. It is null for a blocked
 * or opaque layout. */
ow_status ow_array_strides(const ow_array* array, const int64_t** strides);
/** The dtype's name, such as "f32". */
ow_status ow_array_dtype(const ow_array* array, const char** dtype);
/** The layout's tag if it is dense, otherwise "strided" or "blocked". */
ow_status ow_array_layout(const ow_array* array, const char** layout);
/** Where the elements are. */
ow_status ow_array_device(const ow_array* array, DLDevice* device);
/** The address of the element of index zero. Do not write through it if the array is read-only. */
ow_status ow_array_data(const ow_array* array, void** data);

enum { OW_ARRAY_READ_ONLY = 1, OW_ARRAY_FROZEN = 2 };
/** The OW_ARRAY_ bits that apply. */
ow_status ow_array_flags(const ow_array* array, uint32_t* flags);

/* ---- Fields: a call's, an engine's or a run's options, or a policy ---- */

enum {
  OW_TYPE_BOOL = 0,   /* ow_set_int, with 0 or 1 */
  OW_TYPE_INT = 1,    /* ow_set_int */
  OW_TYPE_REAL = 2,   /* ow_set_real or ow_set_int */
  OW_TYPE_INTS = 3,   /* ow_set_ints, or ow_set_int for a list of one */
  OW_TYPE_CHOICE = 4, /* ow_set_string, with one of the field's choices */
  OW_TYPE_STRING = 5, /* ow_set_string */
  OW_TYPE_STRINGS = 6 /* ow_set_strings, or ow_set_string for a list of one */
};

/** Each sets the field `name`, which must be of a type that takes the value. Whether the value is
 * in range is checked when it is used. `values` may be null if `count` is 0. */
ow_status ow_set_int(ow_fields* fields, const char* name, int64_t value);
ow_status ow_set_real(ow_fields* fields, const char* name, double value);
ow_status ow_set_ints(ow_fields* fields, const char* name, int32_t count, const int64_t* values);
ow_status ow_set_string(ow_fields* fields, const char* name, const char* value);
ow_status ow_set_strings(ow_fields* fields, const char* name, int32_t count,
                         const char* const* values);
/** Clears an optional field. */
ow_status ow_set_none(ow_fields* fields, const char* name);
/** Gives every field its default. */
ow_status ow_fields_reset(ow_fields* fields);

/** Each reads the field `name`, which must be of that type and not be none. ow_get_int also reads
 * a bool. `values` has room for OW_MAX_RANK integers. */
ow_status ow_get_int(const ow_fields* fields, const char* name, int64_t* value);
ow_status ow_get_real(const ow_fields* fields, const char* name, double* value);
ow_status ow_get_ints(const ow_fields* fields, const char* name, int32_t* count, int64_t* values);
ow_status ow_get_choice(const ow_fields* fields, const char* name, const char** value);

/** The number of fields. */
ow_status ow_field_count(const ow_fields* fields, int32_t* count);
/** A field's name, its OW_TYPE_, whether it is optional (0 or 1), and its number of choices. Any of
 * the four may be null. */
ow_status ow_field_describe(const ow_fields* fields, int32_t index, const char** name,
                            int32_t* type, int32_t* optional, int32_t* choices);
/** The name of one of a field's choices. */
ow_status ow_field_choice(const ow_fields* fields, int32_t index, int32_t choice,
                          const char** name);
/** A field's present value as text, such as "true", "0.5", "[1, 2]" or "none". The text lasts until
 * this function is next called on `fields`, or their owner is freed. */
ow_status ow_field_value(ow_fields* fields, int32_t index, const char** value);

/* ---- Contexts ---- */

/** The settings for a context, with their defaults. opweave/policy.hpp explains each. */
ow_status ow_policy_create(ow_policy** policy);
/** The policy's fields, which the policy owns. Null gives null. */
ow_fields* ow_policy_fields(ow_policy* policy);
/** Contexts that were made from the policy do not need it. */
void ow_policy_free(ow_policy* policy);

/** One of the tasks of a kernel. */
typedef void (*ow_task_fn)(void* data, int32_t index);
/** Calls `task(data, i)` once for each `i` from 0 to `count - 1`, and returns when all have
 * returned. No task waits for another, so they may run in any order, on any threads, or one after
 * another. */
typedef void (*ow_run_tasks_fn)(void* user, int32_t count, ow_task_fn task, void* data);
/** Lends the host's threads to the contexts that are created from this policy, and to the engines
 * that those load, in place of OpenMP's. `size` is how many tasks are worth running side by side.
 * `user` must outlive them all. */
ow_status ow_policy_set_thread_pool(ow_policy* policy, int32_t size, ow_run_tasks_fn run,
                                    void* user);

/** Gives `bytes` (never 0) at a multiple of `alignment`, or null if it cannot. */
typedef void* (*ow_allocate_fn)(void* user, int64_t bytes, int64_t alignment, DLDevice device);
/** Frees one allocation. It may run on any thread, and after the context is freed: results last as
 * long as they are held, and packed weights as long as their frozen array. */
typedef void (*ow_release_fn)(void* user, void* data, int64_t bytes, DLDevice device);

/** A policy, scratch memory, counters and a table of recent plans. A null `policy` gives the
 * defaults. `allocate` and `release` supply results, packed weights and scratch memory, and get
 * `user`; with both null the library uses its own memory. To use a context while another thread
 * does is an error. */
ow_status ow_context_create(const ow_policy* policy, ow_allocate_fn allocate, ow_release_fn release,
                            void* user, ow_context** context);
/** Frees the context and its scratch memory. Arrays that it made stay valid. */
void ow_context_free(ow_context* context);

/** The number of counters that every context has. */
ow_status ow_counter_count(int32_t* count);
/** A counter's name, such as "copy_back". opweave/context.hpp explains each. */
ow_status ow_counter_name(int32_t index, const char** name);
/** A counter's value since the context was made or its counters were reset. */
ow_status ow_context_counter(ow_context* context, const char* name, int64_t* value);
/** Sets every counter to 0. */
ow_status ow_context_reset_counters(ow_context* context);

/** The bytes of scratch memory held for reuse. */
ow_status ow_context_scratch_size(ow_context* context, int64_t* bytes);
/** Frees the scratch memory and the table of plans. Both are rebuilt on demand. */
ow_status ow_context_trim(ow_context* context);

/** The stream of the context's calls on a device: the default one, until another is set. */
ow_status ow_context_stream(ow_context* context, DLDevice device, ow_stream** stream);
/** Sets the stream for that stream's device. The new one does not wait for the old. */
ow_status ow_context_set_stream(ow_context* context, const ow_stream* stream);
/** Waits for each of the context's streams. Like any other wait or read, and the next call, it
 * fails if a GPU has met bad data, such as an out-of-range index. */
ow_status ow_context_synchronize(ow_context* context);
/** Adds `seed`, which is one i64 on a GPU, to the seeds of the context's calls and runs there, as
 * opweave/seed.hpp explains. A null `seed` ends that. The context must not be null. */
ow_status ow_context_set_seed(ow_context* context, const ow_array* seed);

/* ---- Caches ---- */

/** The caches that all threads share, which opweave/caches.hpp explains. */
enum { OW_PLAN_CACHE = 0, OW_PACKED_WEIGHTS = 1 };
/** A cache's entries, the bytes that they take and may take, and how many it has evicted. Any of
 * the four may be null. */
ow_status ow_cache_usage(int32_t cache, int64_t* entries, int64_t* used, int64_t* limit,
                         int64_t* evictions);
/** Sets a cache's limit in bytes. Above it, the least recently used entries are evicted. */
ow_status ow_cache_set_limit(int32_t cache, int64_t bytes);
/** Empties a cache. That changes no answer, and is safe while other threads are running. */
ow_status ow_cache_clear(int32_t cache);

/* ---- Streams and devices ---- */

/** A new stream, which does not wait for the default one. A call on a GPU returns once its work is
 * in a stream. In the CPU's stream all work is done at once. */
ow_status ow_stream_create(DLDevice device, ow_stream** stream);

/** The `release` callback of ow_stream_borrow. It may run on any thread. */
typedef void (*ow_stream_release_fn)(void* user);
/** The caller's cudaStream_t, or with null the legacy default stream. Arrays that were made or used
 * on it are freed in its stream order, so it must outlive them. `release`, if not null, gets `user`
 * once the library has no more use for the stream. */
ow_status ow_stream_borrow(void* cuda_stream, DLDevice device, ow_stream_release_fn release,
                           void* user, ow_stream** stream);
/** Frees the handle. The stream is destroyed with the last handle, context or array that needs
 * it. */
void ow_stream_free(ow_stream* stream);

/** The stream's device, its cudaStream_t (null for a default stream), and whether it is being
 * captured into a CUDA graph (0 or 1). Any of the three may be null. */
ow_status ow_stream_describe(const ow_stream* stream, DLDevice* device, void** cuda_stream,
                             int32_t* capturing);
/** Blocks until the stream's work is done. */
ow_status ow_stream_synchronize(const ow_stream* stream);
/** Marks the end of the stream's work so far. */
ow_status ow_stream_record(const ow_stream* stream, ow_event** event);
/** Later work in the stream starts after the event. */
ow_status ow_stream_wait(const ow_stream* stream, const ow_event* event);

/** Frees the handle. Streams that were told to wait for the event still do. */
void ow_event_free(ow_event* event);
/** Whether all work before the event is done (0 or 1). */
ow_status ow_event_is_reached(const ow_event* event, int32_t* reached);
/** Blocks until all work before the event is done. */
ow_status ow_event_synchronize(const ow_event* event);
/** A GPU's time from `earlier` to `event`, after waiting for both. */
ow_status ow_event_seconds_since(const ow_event* event, const ow_event* earlier, double* seconds);

/** The bytes in use in a GPU's pool, and those that it holds. Either may be null. */
ow_status ow_device_pool_usage(DLDevice device, int64_t* used, int64_t* reserved);
/** Waits for the device, and gives the pool's unused memory back to it. */
ow_status ow_device_pool_trim(DLDevice device);

/* ---- Operators ---- */

/** The number of operators, with those that the process has registered. */
ow_status ow_operator_count(int32_t* count);
/** Operators are sorted by name, so registering one moves the indices of others. */
ow_status ow_operator_name(int32_t index, const char** name);
/** An operator's summary, the lengths of its lists of inputs and outputs, and whether it takes an
 * epilogue (0 or 1). Any of the four may be null. For its options and their defaults, ask
 * ow_call_options of a new call. */
ow_status ow_operator_describe(const char* op, const char** summary, int32_t* inputs,
                               int32_t* outputs, int32_t* takes_epilogue);

enum {
  OW_OPERAND_OPTIONAL = 1, /* An input that may be left out, or an output that some calls lack. */
  OW_OPERAND_MANY = 2,     /* The last of its list, and variadic: one or more arrays. */
  OW_OPERAND_SAVED = 4,    /* An output for the backward operator, skipped by default. */
  OW_OPERAND_UPDATES = 8   /* An output that overwrites an input unless it has a destination. */
};
/** An operand's name and the OW_OPERAND_ bits that apply. Either may be null. */
ow_status ow_operator_input(const char* op, int32_t index, const char** name, uint32_t* flags);
ow_status ow_operator_output(const char* op, int32_t index, const char** name, uint32_t* flags);

/* ---- Operators and kernels of your own ---- */

/** The beginning of a new operator, without operands or options. */
ow_status ow_definition_create(const char* name, const char* summary, ow_definition** definition);
/** An operator that was registered from the definition does not need it. */
void ow_definition_free(ow_definition* definition);
/** Appends an input. `flags` is 0, OW_OPERAND_OPTIONAL or OW_OPERAND_MANY. */
ow_status ow_definition_add_input(ow_definition* definition, const char* name, uint32_t flags);
/** Appends an output, with any OW_OPERAND_ bits. `updated_input` is the index of the input that it
 * overwrites, and counts only with OW_OPERAND_UPDATES. */
ow_status ow_definition_add_output(ow_definition* definition, const char* name, uint32_t flags,
                                   int32_t updated_input);

enum {
  /* Only a running kernel sees the option's value, so changing it builds no new plan. Inference and
   * planning see its default. */
  OW_OPTION_RUN_TIME = 1
};
/** Appends an option of type OW_TYPE_BOOL, OW_TYPE_INT, OW_TYPE_REAL or OW_TYPE_INTS. An operator's
 * options take at most 640 bytes, of which a list takes 72 and any other option 8. */
ow_status ow_definition_add_option(ow_definition* definition, const char* name, int32_t type,
                                   uint32_t flags);
/** The options' defaults, which the definition owns. Each is zero or empty until it is set. Null
 * gives null. */
ow_fields* ow_definition_defaults(ow_definition* definition);

/** Infers, plans or runs one call. Any number of threads may be in it at once. To fail, it returns
 * what ow_set_error or a failing function of the library returned. `operands`, and all that is read
 * from it, lasts until the callback returns. */
typedef ow_status (*ow_operator_fn)(void* user, ow_operands* operands);

/** Adds the operator for the rest of the process, for calls and graphs. Its name must be new.
 * `infer` checks the inputs and options, and calls ow_operands_set_output for each result. Its
 * answer is remembered, and it is also asked about shapes that are never run. */
ow_status ow_operator_register(const ow_definition* definition, ow_operator_fn infer, void* user);

/** Adds a kernel for any operator, ahead of those that it has, for the rest of the process. `name`
 * has the form "family.what". `plan` may return OW_ERROR_UNSUPPORTED to leave a call to the next
 * kernel, and is null for a kernel that takes every valid call. Calls with an epilogue always go to
 * the next kernel.
 *
 * `run` gets row-major operands, writes every element of each output that is not absent, and gives
 * the same bits on every run. The library converts other layouts, accumulates, and keeps outputs
 * from overlapping inputs. For bad data, `run` fails before it writes. */
ow_status ow_kernel_register(const char* op, const char* name, DLDeviceType device,
                             ow_operator_fn plan, ow_operator_fn run, void* user);

/** The numbers of inputs and outputs, counting absent ones and each array of a variadic operand.
 * Either may be null. */
ow_status ow_operands_count(const ow_operands* operands, int32_t* inputs, int32_t* outputs);
/** Fills `tensor` with an operand in row-major form. Only `run` gets its `data`. Its `ndim` is
 * OW_ABSENT for an input that was left out, and for an output that is skipped, is empty or has not
 * been inferred. */
ow_status ow_operands_input(const ow_operands* operands, int32_t index, DLTensor* tensor);
ow_status ow_operands_output(const ow_operands* operands, int32_t index, DLTensor* tensor);
/** The call's options, for the ow_get_ functions. Null gives null. */
const ow_fields* ow_operands_options(const ow_operands* operands);
/** In `infer`: gives an output the dtype and shape of `like`. A variadic output grows when the
 * index after its last is set. */
ow_status ow_operands_set_output(ow_operands* operands, int32_t index, const DLTensor* like);
/** In `plan`: asks for `bytes` of uninitialized memory in each run, aligned to 64. */
ow_status ow_operands_request_workspace(ow_operands* operands, int64_t bytes);
/** In `plan`: says that `run` is also right if this output and this input are the same memory. */
ow_status ow_operands_allow_in_place(ow_operands* operands, int32_t output, int32_t input);
/** In `run`: the workspace, and on a GPU the cudaStream_t that all work goes into. Either may be
 * null. */
ow_status ow_operands_resources(const ow_operands* operands, void** workspace, void** cuda_stream);

/* ---- Calls ---- */

/** A reusable call of the operator `op`. At first it has no inputs and default options, and writes
 * each output but the saved ones to a new array. Once it has run, neither setting the same operands
 * to arrays of the same dtypes, shapes and layouts nor running into given destinations
 * allocates. */
ow_status ow_call_create(const char* op, ow_call** call);
/** Frees the call and releases its arrays. */
void ow_call_free(ow_call* call);
/** The call's options, which the call owns. Null gives null. */
ow_fields* ow_call_options(ow_call* call);

/** Sets an input; a null `array` leaves it out. A variadic input (OW_OPERAND_MANY) has consecutive
 * indices, and grows when the index after its last is set. */
ow_status ow_call_set_input(ow_call* call, int32_t index, const ow_array* array);

enum { OW_WRITE = 0, OW_ACCUMULATE = 1, OW_SKIP = 2 };
/** Says where an output goes. OW_WRITE overwrites `destination`, or makes a new array if that is
 * null. OW_ACCUMULATE adds to `destination`, and OW_SKIP takes none. A destination may overlap the
 * inputs in any way. For a variadic output (OW_OPERAND_MANY), set either none of its arrays or all
 * of them in order. */
ow_status ow_call_set_output(ow_call* call, int32_t index, int32_t request,
                             const ow_array* destination);

/* The next two functions take the caller's own tensor in place of a handle. The caller keeps its
 * memory alive for as long as it is used, but `tensor` itself, its shape and its strides need not
 * last. They allocate nothing for a dtype, shape, strides and device that the call has met before,
 * whatever the address is. A call remembers up to 256 of those.
 *
 * A tensor whose `data` is null only describes an operand. The call can then be inferred, explained
 * and asked for its support, but not run. */
ow_status ow_call_set_input_tensor(ow_call* call, int32_t index, const DLTensor* tensor);
ow_status ow_call_set_output_tensor(ow_call* call, int32_t index, int32_t request,
                                    const DLTensor* destination);

/** Appends a step that is applied to the first output before it is written or accumulated. It is an
 * elementwise operator, "relu6" or "gelu_tanh", on the last step's value and on `operand`, which is
 * null for a function of one value. */
ow_status ow_call_add_epilogue(ow_call* call, const char* function, const ow_array* operand);

/* An epilogue, and the program of the "elementwise" operator, may be any calls of elementwise
 * operators. The next five functions build one. Its values go by numbers, which they give in
 * `value`. */
enum {
  OW_VALUE_HEAD = -1, /* In an epilogue, the operator's own result. */
  OW_VALUE_LAST = -2  /* The value of the last step so far. */
};
/** Makes an array a value of the program. */
ow_status ow_call_add_operand(ow_call* call, const ow_array* operand, int32_t* value);
/** The same for a tensor, as ow_call_set_input_tensor takes it. */
ow_status ow_call_add_operand_tensor(ow_call* call, const DLTensor* operand, int32_t* value);
/** Makes a number a value. It takes its dtype from the other arguments of a step. */
ow_status ow_call_add_number(ow_call* call, double number, int32_t* value);
/** Appends a step: output number `output` of an elementwise operator on `count` values. `options`
 * is null for the defaults, or else the ow_call_options of any call of that operator. */
ow_status ow_call_add_step(ow_call* call, const char* op, const ow_fields* options,
                           const int32_t* arguments, int32_t count, int32_t output, int32_t* value);
/** Makes a value the program's next result. Without any, the one result is the last step's. */
ow_status ow_call_add_result(ow_call* call, int32_t value);

/** Releases the inputs, destinations, epilogue and results, and restores the default requests. The
 * options stay, until ow_fields_reset restores those. */
ow_status ow_call_clear(ow_call* call);

/** Checks the inputs and options, and gives the number of outputs, counting each array of a
 * variadic output. */
ow_status ow_call_output_count(ow_call* call, int32_t* count);
/** Checks the inputs and options, and gives an output's dtype and shape; `*dtype` is null if this
 * call has no such result. Any of the three may be null. It reads no element. The shape lasts until
 * this function is next called on the call, or the call is freed. Like ow_call_output_count, it
 * allocates nothing for inputs and options that the call has met before. */
ow_status ow_call_infer(ow_call* call, int32_t index, const char** dtype, int32_t* rank,
                        const int64_t** shape);
/** Checks and plans the call without running it. `workspace` is the bytes that the kernel needs,
 * `scratch` adds all temporaries to that, and `text` is a human-readable explanation. Any of the
 * three may be null. The text lasts until this function is next called on the call, or the call is
 * freed. The policy's "tune" has no effect if an operand has no data. */
ow_status ow_call_explain(ow_call* call, ow_context* context, int64_t* workspace, int64_t* scratch,
                          const char** text);

enum {
  OW_SUPPORT_NONE = 0,      /* The call is invalid, or no kernel takes it. */
  OW_SUPPORT_REFERENCE = 1, /* Only the slow reference kernel takes it. */
  OW_SUPPORT_COPIES = 2,    /* A fast kernel takes it, with a hidden copy of some operand. */
  OW_SUPPORT_DIRECT = 3     /* A fast kernel takes it as it is, as the policy's "strict" demands. */
};
/** Says how well the context's kernels can run the call, as an OW_SUPPORT_ constant. An answer of
 * none is no failure. `reason`, which may be null, is the error that a run would give, or else the
 * text of ow_call_explain. It lasts until this function is next called on the call, or the call
 * is freed. */
ow_status ow_call_support(ow_call* call, ow_context* context, int32_t* support,
                          const char** reason);

/** Runs the call. An invalid one fails before anything is written. The call releases its earlier
 * results first, and after a failure has none. */
ow_status ow_call_run(ow_call* call, ow_context* context);
/** A new handle to a result of the latest run: the destination or a new array. It is null for an
 * output that was skipped or that this call does not have. */
ow_status ow_call_result(const ow_call* call, int32_t index, ow_array** result);

/* ---- Engines ---- */

/** How to load an engine, with the defaults. "max_programs", "shape_cache_limit", "cuda_graph" and
 * "weights_file" are explained in opweave/engine.hpp. "state" is a list of texts "OUTPUT=INPUT",
 * each of which names an output that updates an input in place. "precision", "winograd",
 * "winograd_limit", "deterministic", "only", "deny", "workspace_limit", "int8_activations",
 * "weight_bits" and "weight_group_size" are the policy's fields that a saved engine keeps. Each
 * overrides both the file and the context, unless it is none, as it is at first. */
ow_status ow_engine_options_create(ow_engine_options** options);
/** The options' fields, which the options own. Null gives null. */
ow_fields* ow_engine_options_fields(ow_engine_options* options);
/** Engines that were loaded with the options do not need them. */
void ow_engine_options_free(ow_engine_options* options);

/** Compiles an ONNX model, or a file from ow_engine_save or `opweave compile`, under the context's
 * policy, which says where it runs and on how many threads. Null `options` give the defaults. At
 * first the engine has no inputs, and writes each output to a new array. */
ow_status ow_engine_load(const char* file, const ow_engine_options* options, ow_context* context,
                         ow_engine** engine);
/** The same from the `size` bytes of such a file, which need not last. `folder` has an ONNX model's
 * external data, and is null if there is none. */
ow_status ow_engine_load_from_memory(const void* bytes, int64_t size, const char* folder,
                                     const ow_engine_options* options, ow_context* context,
                                     ow_engine** engine);
/** An engine for another thread, without inputs or destinations. It shares the programs and the
 * weights, and compiles and packs nothing. */
ow_status ow_engine_clone(const ow_engine* engine, ow_engine** clone);
/** Frees the engine and releases its arrays. Its clones stay valid. */
void ow_engine_free(ow_engine* engine);

/** The numbers of inputs, outputs and weights. Any of the three may be null. */
ow_status ow_engine_describe(const ow_engine* engine, int32_t* inputs, int32_t* outputs,
                             int32_t* weights);

enum { OW_DYNAMIC = -1 };
/** An input's name, dtype, rank and sizes, and OW_OPERAND_OPTIONAL if a weight of its name is its
 * default. The rank or a size may be OW_DYNAMIC. Any of the five may be null. The sizes, and the
 * names of inputs, outputs and weights, last as long as the handle. */
ow_status ow_engine_input(const ow_engine* engine, int32_t index, const char** name,
                          const char** dtype, int32_t* rank, const int64_t** shape,
                          uint32_t* flags);
/** An output's name. */
ow_status ow_engine_output(const ow_engine* engine, int32_t index, const char** name);
/** A weight's name, and a new handle to its present values, which are frozen and on the CPU. Either
 * may be null. Weights are sorted by name. */
ow_status ow_engine_weight(const ow_engine* engine, int32_t index, const char** name,
                           ow_array** values);

/** Sets an input; a null `array` leaves it out. */
ow_status ow_engine_set_input(ow_engine* engine, int32_t index, const ow_array* array);
/** Sets an output's destination, which may overlap the inputs; null asks for a new array. */
ow_status ow_engine_set_output(ow_engine* engine, int32_t index, const ow_array* destination);
/** The same with a request, as ow_call_set_output takes it. A skipped output's result is null. */
ow_status ow_engine_request_output(ow_engine* engine, int32_t index, int32_t request,
                                   const ow_array* destination);
/** These take the caller's own tensors as ow_call_set_input_tensor and ow_call_set_output_tensor
 * do, but each must have its data. */
ow_status ow_engine_set_input_tensor(ow_engine* engine, int32_t index, const DLTensor* tensor);
ow_status ow_engine_set_output_tensor(ow_engine* engine, int32_t index, int32_t request,
                                      const DLTensor* destination);
/** The options of the engine's runs, which the engine owns: "seed", which opweave/engine.hpp
 * explains. Null gives null. */
ow_fields* ow_engine_run_options(ow_engine* engine);
/** Releases the inputs, destinations and results. The options stay. */
ow_status ow_engine_clear(ow_engine* engine);

/** Compiles for the inputs without running, and gives an output's dtype, shape and the strides that
 * cost the least to write. Any of the four may be null. The shape and the strides last until this
 * function is next called on the engine, or the engine is freed. */
ow_status ow_engine_infer(ow_engine* engine, int32_t index, ow_context* context, const char** dtype,
                          int32_t* rank, const int64_t** shape, const int64_t** strides);
/** Compiles for the inputs without running, and gives a human-readable table of the steps. `text`
 * may be null, and lasts until this function is next called on the engine, or the engine is
 * freed. */
ow_status ow_engine_explain(ow_engine* engine, ow_context* context, const char** text);
/** Runs the engine, with the context's stream, allocator and counters. It releases its earlier
 * results first, and after a failure has none. A warm run into destinations allocates nothing. */
ow_status ow_engine_run(ow_engine* engine, ow_context* context);
/** A new handle to a result of the latest run: the destination or a new array. */
ow_status ow_engine_result(const ow_engine* engine, int32_t index, ow_array** result);

/** New values for `count` weights, each with its old dtype and shape, for this engine and its
 * clones. They may be running: a run sees all of the old values or all of the new. */
ow_status ow_engine_refit(ow_engine* engine, int32_t count, const char* const* names,
                          const ow_array* const* values, ow_context* context);
/** Writes one file, for any machine, with the graph, its present weights and the settings that
 * decide its answer. After an error, a file that was there is unchanged. */
ow_status ow_engine_save(const ow_engine* engine, const char* file);

/* ---- Graphs ----
 *
 * A graph is a list of nodes, each of which reads earlier values and gives new ones. Values go by
 * numbers and never change. Adding a node checks its structure. Its dtypes and shapes are checked
 * when an engine meets the shapes of the inputs, and an error then names the node.
 *
 * A size is an int64_t: a plain number, or a handle to a size that differs from run to run. Such a
 * handle may stand in an input's shape, in a view's arguments, and in any option of a graph's call
 * that is an integer or a list of them, apart from "seed". It is only for its own graph, and only
 * ow_graph_combine_sizes can compute with it. To make a value of sizes, give them to the option
 * "integer" of "fill", or "integers" of "range". */

/** An empty graph. */
ow_status ow_graph_create(ow_graph** graph);
/** Engines that were compiled from the graph do not need it. */
void ow_graph_free(ow_graph* graph);

/** The size of a dynamic axis, which must be in the shape of some input. All the axes that have it
 * must be equal in each run. The same name gives the same size again. */
ow_status ow_graph_add_axis(ow_graph* graph, const char* name, int64_t* size);
/** The engine's next input. Each size in `shape` is a number, an axis or OW_DYNAMIC for any size. A
 * `rank` of OW_DYNAMIC takes any shape. Inputs and weights all have different names. */
ow_status ow_graph_add_input(ow_graph* graph, const char* name, const char* dtype, int32_t rank,
                             const int64_t* shape, int32_t* value);
/** A weight, which ow_engine_refit can replace, and a constant, which it cannot. Each has the
 * elements that the array holds when ow_graph_compile is called. */
ow_status ow_graph_add_weight(ow_graph* graph, const char* name, const ow_array* array,
                              int32_t* value);
ow_status ow_graph_add_constant(ow_graph* graph, const ow_array* array, int32_t* value);

/** A call of an operator on `inputs`, where OW_ABSENT leaves an optional one out. `options` is null
 * for the defaults, or else the ow_call_options of any call of that operator, which are copied.
 * `outputs` gets the values of the first `output_count` results, and the others are skipped. A
 * result that this call does not have counts as absent, and an output that updates an input is a
 * new value like any other. In place of an epilogue or the "elementwise" operator, add their steps
 * as calls: the engine fuses them. */
ow_status ow_graph_add_call(ow_graph* graph, const char* op, const ow_fields* options,
                            const int32_t* inputs, int32_t input_count, int32_t* outputs,
                            int32_t output_count);
/** A view of the value `x`, with `count` arguments. Negative axes and indices count from the back.
 * - "reshape" and "broadcast_to" take the new shape. One size of "reshape" may be -1.
 * - "permute" takes the axis of `x` for each axis of the view.
 * - "slice" takes an axis, a start, a stop and a step. Ends are clamped, as in Python, so
 *   INT64_MAX and INT64_MIN leave them open.
 * - "index" takes an axis and a position on it, and drops that axis. */
ow_status ow_graph_add_view(ow_graph* graph, const char* view, int32_t x, const int64_t* arguments,
                            int32_t count, int32_t* value);
/** The indices of the elements of `x` that are not zero, as i64 [count, rank]. */
ow_status ow_graph_add_nonzero(ow_graph* graph, int32_t x, int32_t* value);
/** Names the nodes that are added from now on, in errors and in ow_engine_explain. Null ends
 * that. */
ow_status ow_graph_name_nodes(ow_graph* graph, const char* name);

/** The size of an axis of the value `x`. */
ow_status ow_graph_size_of(ow_graph* graph, int32_t x, int32_t axis, int64_t* size);
/** The one integer in the value `x`, as a size. If it comes from an input's elements, each run
 * stops to read it. */
ow_status ow_graph_read_size(ow_graph* graph, int32_t x, int64_t* size);
/** Computes a size from two others. `operation` is "+", "-", "*", "/", "%", "min" or "max".
 * Division rounds down. */
ow_status ow_graph_combine_sizes(ow_graph* graph, const char* operation, int64_t a, int64_t b,
                                 int64_t* size);

/** Makes a value the engine's next output, under a name that no other output has. */
ow_status ow_graph_add_output(ow_graph* graph, const char* name, int32_t value);
/** Makes an engine of the graph as it is now, as ow_engine_load does of a file. The engine
 * optimizes the graph once, and only reshapes it for new sizes. It can be saved once it has run. */
ow_status ow_graph_compile(const ow_graph* graph, const ow_engine_options* options,
                           ow_context* context, ow_engine** engine);

/* NOLINTEND(performance-enum-size, readability-identifier-naming) */

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop

#endif
