#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "opweave/array.hpp"

#pragma GCC visibility push(default)

/// Arrays as oneDNN's memory objects and back. Nothing here copies elements.
namespace opweave::onednn {

/// The CPU engine that opweave's own primitives use.
const dnnl::engine& engine();

/// The oneDNN descriptor that `descriptor` holds, built on first use. Throws for what oneDNN cannot
/// describe: i64 and bool, zero or negative strides, and blocked views with gaps.
const dnnl::memory::desc& to_desc(const Descriptor& descriptor);
/// Strided or blocked where a Descriptor can express the layout, and opaque otherwise.
Descriptor from_desc(const dnnl::memory::desc& desc);

/// The memory object does not keep the array alive. Do not write through it if the array is
/// read-only.
dnnl::memory to_memory(const Array& array, const dnnl::engine& on = engine());
/// The array keeps the memory object alive, and with it any buffer that the object owns.
Array from_memory(const dnnl::memory& memory);

}  // namespace opweave::onednn

#pragma GCC visibility pop
