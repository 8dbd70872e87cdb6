// One Philox block serves four consecutive positions, so rows follow the logical order whatever
// the layout, and the loop nest's tiles keep a layout that crosses them in cache. Each 64-bit lane
// runs one block with a word in its low half, which suits the widening multiplication and carries
// the 64-bit counter for free. Words are made for 256 elements at a time, which stay in L1.

#include "kernels/cpu/elementwise/dropout.hpp"

#include <algorithm>
#include <array>

#include "kernels/cpu/simd/strided_floats.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise/dropout.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/simd/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using Words = hn::RebindToUnsigned<Floats>;
using PhiloxBlocks = hn::Repartition<std::uint64_t, Floats>;
using BlockWord = hn::Vec<PhiloxBlocks>;

constexpr std::int64_t kStrip = 256;
/// Two independent vectors of blocks hide the latency of the multiplications.
constexpr int kChains = 2;
constexpr std::int64_t kBlockLanes = kLanes / 2;
constexpr std::int64_t kStep = 4 * kBlockLanes * kChains;

HWY_INLINE BlockWord multiply(BlockWord word, std::uint32_t multiplier) {
  return hn::MulEven(hn::BitCast(Words(), word), hn::Set(Words(), multiplier));
}

HWY_INLINE BlockWord join(BlockWord low, BlockWord high) {
  return hn::BitCast(PhiloxBlocks(), hn::OddEven(hn::BitCast(Words(), hn::ShiftLeft<32>(high)),
                                                 hn::BitCast(Words(), low)));
}

/// Writes kStep words, from the block of `counter` on.
HWY_INLINE void generate(std::uint64_t seed, std::uint64_t counter, std::uint32_t* words) {
  BlockWord x[kChains][4];
  for (int c = 0; c < kChains; ++c) {
    x[c][0] = hn::Iota(PhiloxBlocks(), 0) + hn::Set(PhiloxBlocks(), counter + (c * kBlockLanes));
    x[c][1] = hn::ShiftRight<32>(x[c][0]);
    x[c][2] = x[c][3] = hn::Zero(PhiloxBlocks());
  }
  HWY_UNROLL(10)
  for (std::uint32_t round = 0; round < philox::kRounds; ++round) {
    const BlockWord key0 = hn::Set(PhiloxBlocks(), philox::low(seed) + (round * philox::kKeyStep0));
    const BlockWord key1 =
        hn::Set(PhiloxBlocks(), philox::high(seed) + (round * philox::kKeyStep1));
    for (auto& block : x) {
      const BlockWord product0 = multiply(block[0], philox::kMultiplier0);
      const BlockWord product1 = multiply(block[2], philox::kMultiplier1);
      block[0] = hn::Xor(hn::ShiftRight<32>(product1), hn::Xor(block[1], key0));
      block[2] = hn::Xor(hn::ShiftRight<32>(product0), hn::Xor(block[3], key1));
      block[1] = product1;
      block[3] = product0;
    }
  }
  for (int c = 0; c < kChains; ++c) {
    hn::StoreInterleaved2(join(x[c][0], x[c][1]), join(x[c][2], x[c][3]), PhiloxBlocks(),
                          reinterpret_cast<std::uint64_t*>(words + (c * 4 * kBlockLanes)));
  }
}

void drop_vectors(const DropoutMask& given, std::int64_t first, std::int64_t count, const float* x,
                  float* y) {
  // A local copy, which the stores cannot alias.
  const DropoutMask mask = given;
  HWY_ALIGN std::uint32_t words[kStrip + kLanes];
  for (std::int64_t at = 0; at < count;) {
    const std::int64_t skipped = (first + at) % 4;
    const std::int64_t size = std::min(kStrip - skipped, count - at);
    for (std::int64_t i = 0; i < skipped + size; i += kStep) {
      generate(mask.seed, mask.offset + ((first + at + i) / 4), words + i);
    }
    for_each_vector(size, [&](std::int64_t i, auto access) {
      const auto dropped =
          hn::Lt(hn::LoadU(Words(), words + skipped + i), hn::Set(Words(), mask.threshold));
      const Vector factor =
          hn::IfThenZeroElse(hn::RebindMask(Floats(), dropped), splat(mask.scale));
      access.store(access.load(x + at + i) * factor, y + at + i);
    });
    at += size;
  }
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(drop_vectors);

void drop_row(const DropoutMask& mask, std::int64_t first, std::int64_t count, const float* x,
              float* y) {
  HWY_DYNAMIC_DISPATCH(drop_vectors)(mask, first, count, x, y);
}

void run(const Dropout& dropout, const DropoutMask& mask, const void* x, void* y) {
  constexpr std::int64_t kBuffer = 1024;
  // Positions are distances from this address, which is never read as such.
  auto* const origin = static_cast<std::byte*>(y);
  const Pointers data = {origin, origin, static_cast<std::byte*>(const_cast<void*>(x))};
  for (const LoopNest& nest : dropout.nests) {
    const Steps& across = nest.columns.strides;
    const StridedFloats out(dropout.element, across[1], dropout.accumulate);
    const StridedFloats in(dropout.element, across[2]);
    const auto drop_chunk = [&](std::int64_t first, std::int64_t count, const std::byte* from,
                                std::byte* to) {
      alignas(64) std::array<float, kBuffer> buffer;
      const float* const values = in.read(from, count, buffer.data());
      float* const results = out.target(to, buffer.data());
      if (across[0] == 1) {
        drop_row(mask, first, count, values, results);
      } else {
        // The positions along this row are not consecutive, as can happen in a blocked layout, so
        // each element generates its own Philox block.
        for (std::int64_t i = 0; i < count; ++i) {
          results[i] = values[i] * mask.factor(first + (i * across[0]));
        }
      }
      out.commit(results, count, to);
    };
    const auto drop_tile = [&](const Pointers& corner, std::int64_t rows, std::int64_t columns) {
      for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t column = 0; column < columns; column += kBuffer) {
          const auto at = [&](int i) {
            return corner[i] + (row * nest.rows.strides[i]) + (column * across[i]);
          };
          drop_chunk(at(0) - origin, std::min(kBuffer, columns - column), at(2), at(1));
        }
      }
    };
    for_each_tile(nest, data, 3, dropout.threads, drop_tile);
  }
}

}  // namespace opweave::kernels
#endif
