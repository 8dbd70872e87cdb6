#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "opweave/array.hpp"

#pragma GCC visibility push(default)

namespace opweave {

enum class Request : std::uint8_t { write, accumulate, skip };

/// Where one result of an operator goes. The default is a new array.
///
/// A destination may overlap any input in any way: the call behaves as if every input were read
/// before anything is written. It keeps its address and layout, and no byte outside it changes.
///
/// It has the result's dtype. But where a matmul, convolution, sum, softmax, loss or gradient would
/// be f16 or bf16, it may be f32, and the result is then never rounded to the half type.
struct Output {
  Array destination = {};
  Request request = Request::write;
};

/// Overwrite `destination`, without reading it.
inline Output into(Array destination) { return {std::move(destination), Request::write}; }
/// Add the result to what `destination` holds.
inline Output add_to(Array destination) { return {std::move(destination), Request::accumulate}; }
/// Do not compute this result.
inline Output skip() { return {{}, Request::skip}; }

/// How a result reaches its destination.
enum class Action : std::uint8_t {
  nothing,    ///< Skipped or empty.
  direct,     ///< The kernel writes or adds straight into the destination.
  in_place,   ///< The kernel writes over one of its own inputs.
  copy_back,  ///< The kernel writes a temporary, which is then copied.
  add_back,   ///< The kernel writes a temporary, which is then added.
};

std::string_view to_string(Request request);
std::string_view to_string(Action action);

}  // namespace opweave

#pragma GCC visibility pop
