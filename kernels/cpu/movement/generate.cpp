// A fill stores unsigned integers of the element's size, tile by tile, so four loops serve every
// type and layout. It is limited by its stores at any vector width. A range is computed in chunks
// that fit in L1, each element from its own index so that no error builds up, and converted as it
// is stored.

#include "kernels/cpu/movement/generate.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/simd/rows.hpp"

namespace opweave::kernels {
namespace {

template <class T>
void fill_as(const Fill& fill, const Bits& bits, void* out) {
  T value;
  std::memcpy(&value, bits.data(), sizeof value);
  for (const LoopNest& nest : fill.nests) {
    const std::int64_t stride = nest.columns.strides[0] / std::int64_t{sizeof(T)};
    const auto fill_tile = [&](const Pointers& corner, std::int64_t rows, std::int64_t columns) {
      for (std::int64_t r = 0; r < rows; ++r) {
        auto* const row = reinterpret_cast<T*>(corner[0] + (r * nest.rows.strides[0]));
        if (stride == 1) {
          std::fill_n(row, columns, value);
        } else {
          for (std::int64_t c = 0; c < columns; ++c) row[c * stride] = value;
        }
      }
    };
    for_each_tile(nest, {static_cast<std::byte*>(out)}, 1, fill.threads, fill_tile);
  }
}

template <class T>
void range_in(Domain domain, const Range& range, T start, T step, void* out) {
  constexpr std::int64_t kChunk = 256;
  const StoreRow store = row_storer(range.element, domain, range.accumulate);
  const std::int64_t stride = range.stride * size_of(range.element);
  parallel_for(range.count, range.threads, [=](std::int64_t begin, std::int64_t end, int) {
    std::array<T, kChunk> values;
    for (std::int64_t at = begin; at < end; at += kChunk) {
      const auto size = static_cast<int>(std::min(end - at, std::int64_t{kChunk}));
      for (int i = 0; i < size; ++i) values[i] = start + ((static_cast<T>(at) + i) * step);
      store(values.data(), size, static_cast<std::byte*>(out) + (at * stride), stride);
    }
  });
}

}  // namespace

void run(const Fill& fill, const Bits& bits, void* out) {
  switch (fill.element_size) {
    case 1: return fill_as<std::uint8_t>(fill, bits, out);
    case 2: return fill_as<std::uint16_t>(fill, bits, out);
    case 4: return fill_as<std::uint32_t>(fill, bits, out);
    default: return fill_as<std::uint64_t>(fill, bits, out);
  }
}

void run(const Range& range, double start, double step, void* out) {
  range_in(Domain::f64, range, start, step, out);
}

void run(const Range& range, std::int64_t start, std::int64_t step, void* out) {
  range_in(Domain::i64, range, start, step, out);
}

}  // namespace opweave::kernels
