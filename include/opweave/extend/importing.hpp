#pragma once

#include <functional>
#include <span>

#include "opweave/array.hpp"

#pragma GCC visibility push(default)

/// What the importer of a model format needs, beside `Graph`, to load a model in little memory.
namespace opweave {

/// Fills `part` with the bytes of a row-major array from byte `offset` on.
using ReadBytes = std::function<void(std::int64_t offset, std::span<std::byte> part)>;

/// A frozen array on the CPU whose elements `read` writes in place, so that they are never in
/// memory twice. Several threads may call `read` at once, for different parts. An exception from
/// `read` propagates to the caller. A bool must be written as 0 or 1.
Array freeze_from(DType dtype, const Shape& shape, const ReadBytes& read);

/// `values` as a constant of the graph that `symbolic` belongs to. Calls on the result are recorded
/// and folded later, whereas calls on ordinary arrays run at once and the graph stores the results.
Array symbolic_constant(const Array& values, const Array& symbolic);

}  // namespace opweave

#pragma GCC visibility pop
