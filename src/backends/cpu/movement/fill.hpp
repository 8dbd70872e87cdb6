#pragma once

#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/planning.hpp"
#include "kernels/cpu/movement/generate.hpp"
#include "ops/movement/numbers.hpp"

namespace opweave::cpu {

/// Fills a box of this shape in `to`.
inline kernels::Fill make_fill(const Shape& shape, const MapOperand& to, int threads) {
  return {size_of(to.descriptor.dtype()), make_nests(shape, {&to, 1}), threads};
}

/// The constant of `fill` or `pad` as an element. Throws if the dtype cannot hold it.
inline kernels::Bits bits_of(DType dtype, double value, std::optional<std::int64_t> integer) {
  const kernels::StoreRow store = kernels::row_storer(
      element_of(dtype), is_floating(dtype) ? kernels::Domain::f64 : kernels::Domain::i64, false);
  kernels::Bits bits = {};
  std::visit([&](auto number) { store(&number, 1, bits.data(), size_of(dtype)); },
             constant_for(dtype, value, integer));
  return bits;
}

}  // namespace opweave::cpu
