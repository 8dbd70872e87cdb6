#pragma once

#include <string>
#include <utility>
#include <vector>

#include "opweave/opweave.h"
#include "support/arrays.hpp"

/// The C interface's handles with owners, and assertions on its statuses.
namespace opweave::testing {

inline constexpr DLDevice kCpu{kDLCPU, 0};

template <class T, void (*kFree)(T*)>
class Handle {
 public:
  Handle() = default;
  Handle(Handle&& other) noexcept : held_(std::exchange(other.held_, nullptr)) {}
  ~Handle() { reset(); }

  operator T*() const { return held_; }
  void reset() { kFree(std::exchange(held_, nullptr)); }
  /// For a function that makes a handle.
  T** place() {
    reset();
    return &held_;
  }

 private:
  T* held_ = nullptr;
};

using CArray = Handle<ow_array, ow_array_free>;
using CCall = Handle<ow_call, ow_call_free>;
using CContext = Handle<ow_context, ow_context_free>;
using CEngine = Handle<ow_engine, ow_engine_free>;
using CEngineOptions = Handle<ow_engine_options, ow_engine_options_free>;
using CGraph = Handle<ow_graph, ow_graph_free>;
using CEvent = Handle<ow_event, ow_event_free>;
using CStream = Handle<ow_stream, ow_stream_free>;
using CPolicy = Handle<ow_policy, ow_policy_free>;

/// Throws the failure's message, which ends the test.
void ok(ow_status status);
/// The status is `expected`, and the message has `fragment`.
::testing::AssertionResult gives(ow_status status, ow_status expected, const std::string& fragment);
::testing::AssertionResult is_invalid(ow_status status, const std::string& fragment);

/// Calls `function` with each of the pointers among `arguments` null in turn. An argument that is
/// already null is one that may be.
template <class... Parameters>
void expect_nulls_rejected(ow_status (*function)(Parameters...),
                           std::type_identity_t<Parameters>... arguments) {
  const auto try_without = [&]<class T>(T& argument) {
    if constexpr (std::is_pointer_v<T>) {
      if (argument == nullptr) return;
      const T given = std::exchange(argument, nullptr);
      EXPECT_TRUE(is_invalid(function(arguments...), "is null"));
      argument = given;
    }
  };
  (try_without(arguments), ...);
}

/// A row-major tensor of floats on the CPU. `shape` must outlive it.
DLTensor tensor_over(float* data, Shape& shape);
/// A handle over the same memory.
CArray to_c(const Array& array);
/// The elements in row-major order, by way of the C interface.
Floats values_of(const ow_array* array);
Shape shape_of(const ow_array* array);

CCall call_of(const std::string& op, const std::vector<Array>& inputs);
CArray result_of(const ow_call* call, int index = 0);
CContext new_context(const ow_policy* policy = nullptr);
std::int64_t counter(ow_context* context, const char* name);

/// "test_cut", an operator with every kind of field and a list of many outputs: the rows of x.
const char* cut_operator();
/// "test_step", which adds x to `state`, and saves the old state. No call has its output `never`.
const char* step_operator();

}  // namespace opweave::testing
