// The loops and the microkernel of Winograd's inner product. Tasks are those of gemm.cpp. A thread
// first makes a scaled copy of its block of rows, with the taps of a row side by side, and sorts
// the rows into those that the guard admits and the others. Each kind has register tiles of its
// own.
//
// A tile is 5 rows by 4 vectors. Its 20 sums, the 8 vectors of weights of a pair, the pair's 2
// elements of a row and the 2 factors of the product fill the 32 registers. Four terms take three
// multiply-adds and two additions, so the adders never hold the multiply-add units up.

#include "kernels/cpu/gemm/pairs.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/cpu/gemm/microkernel.hpp"
#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/pairs.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/gemm/microkernel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using tiles::kWidth;
constexpr int kHeight = 5;
/// The depth of one pass over the rows. That part of a panel, and the next, stay in L2.
constexpr std::int64_t kLongestPass = 512;

/// An element counts for a row if it is at least this share of the row's level.
constexpr float kSizable = 0.5F;
/// The share of a row's elements that must count.
constexpr float kLeastSizable = 1.0F / 8;

/// A row of the scaled copy. Its true sums are `(sum - correction) * 2^exponent`, before the
/// columns' share of both.
struct Row {
  /// Its position in the block.
  std::int32_t index;
  float exponent;
  float correction;
};

/// Some rows times one pass of one panel.
struct Pass {
  const float* left;
  std::int64_t left_stride;
  const float* panel;
  std::int64_t depth;
  std::int64_t columns;
  /// [row of the block][panel width]: the sums of the earlier passes.
  float* partial;
  bool is_first;
  bool is_last;
  const float* exponents;
  const float* corrections;
  RegisterEpilogue epilogue;
};

/// Keeps the compiler from moving work across this point, which would make it spill the sums.
HWY_INLINE void pin(Vector& value) {
#if HWY_TARGET == HWY_AVX3
  asm volatile("" : "+v"(value.raw));
#else
  static_cast<void>(value);
#endif
}

template <bool kPairs, int kRows, int kVectors, class Access>
HWY_INLINE void finish_tile(Vector (&sums)[kRows][kVectors], const Pass& p, const Row* rows,
                            Access last) {
  const auto each = [](const auto& body) { tiles::for_each_in_tile<kRows, kVectors>(body); };
  const auto partial = [&](int r, int v) {
    return p.partial + (rows[r].index * kWidth) + (v * kLanes);
  };
  if (!p.is_first) each([&](int r, int v) { sums[r][v] += Whole().load(partial(r, v)); });
  if (!p.is_last) return each([&](int r, int v) { Whole().store(sums[r][v], partial(r, v)); });
  each([&](int r, int v) {
    if constexpr (kPairs)
      sums[r][v] -= splat(rows[r].correction) + Whole().load(p.corrections + (v * kLanes));
    sums[r][v] = hn::MulByFloorPow2(
        sums[r][v], splat(rows[r].exponent) + Whole().load(p.exponents + (v * kLanes)));
  });
  const RegisterEpilogue epilogue = p.epilogue;
  tiles::store_rows(sums, epilogue, last, [&](int r) { return std::int64_t{rows[r].index}; });
}

template <bool kPairs, int kRows, int kVectors>
HWY_FLATTEN void multiply_tile(const Pass& p, const Row* rows, const char* upcoming,
                               std::int64_t pace) {
  Vector sums[kRows][kVectors];
  const float* left[kRows];
  HWY_UNROLL(5)
  for (int r = 0; r < kRows; ++r) {
    left[r] = p.left + (rows[r].index * p.left_stride);
    for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(Floats());
    if (!p.is_last) continue;
    const RegisterEpilogue& e = p.epilogue;
    tiles::fetch_rows<kVectors, true>(e.result + (rows[r].index * e.stride), 0, 1);
    if (e.addend != nullptr)
      tiles::fetch_rows<kVectors, false>(e.addend + (rows[r].index * e.addend_stride), 0, 1);
  }
  const float* panel = p.panel;
  const std::int64_t depth = p.depth;
  for (std::int64_t k = 0; k < depth; k += 4, panel += 4 * kWidth) {
    const auto load = [&](Vector(&right)[kVectors], int i) HWY_ATTR {
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        right[v] = Whole().load(panel + (i * kWidth) + (v * kLanes));
        pin(right[v]);
      }
      __builtin_prefetch(upcoming, 0, 2);
      if constexpr (kVectors > 2) __builtin_prefetch(upcoming + 64, 0, 2);
      upcoming += pace;
    };
    Vector first[kVectors];
    Vector second[kVectors];
    if constexpr (kPairs) {
      load(first, 0);
      load(second, 1);
      tiles::for_each_in_tile<kRows, kVectors>([&](int r, int v) {
        sums[r][v] =
            hn::MulAdd(splat(left[r][k]) + second[v], splat(left[r][k + 1]) + first[v], sums[r][v]);
        pin(sums[r][v]);
      });
    }
    HWY_UNROLL(4)
    for (int i = kPairs ? 2 : 0; i < 4; ++i) {
      load(first, i);
      tiles::for_each_in_tile<kRows, kVectors>([&](int r, int v) {
        sums[r][v] = hn::MulAdd(splat(left[r][k + i]), first[v], sums[r][v]);
        pin(sums[r][v]);
      });
    }
  }
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const std::int64_t rest = p.columns - ((kVectors - 1) * kLanes);
  if (rest == kLanes) return finish_tile<kPairs>(sums, p, rows, Whole());
  finish_tile<kPairs>(sums, p, rows, Part{static_cast<std::size_t>(rest)});
}

template <bool kPairs, int... kIndex>
constexpr auto tile_functions(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{multiply_tile<kPairs, (kIndex % kHeight) + 1, (kIndex / kHeight) + 1>...};
}

/// Meanwhile it prefetches up to `upcoming_size` floats.
template <bool kPairs>
void multiply_rows(const Pass& p, const Row* rows, std::int64_t count, const float* upcoming,
                   std::int64_t upcoming_size) {
  static constexpr auto kTiles =
      tile_functions<kPairs>(std::make_integer_sequence<int, kHeight * tiles::kMostVectors>());
  if (count == 0) return;
  const auto* const by_height = &kTiles[(p.columns - 1) / kLanes * kHeight];
  const std::int64_t tiles = ceil_div(count, kHeight);
  const std::int64_t pace =
      std::min<std::int64_t>(ceil_div(upcoming_size * std::int64_t{sizeof(float)}, tiles * p.depth),
                             p.columns > 2 * kLanes ? 128 : 64);
  const std::int64_t height = count / tiles;
  const std::int64_t taller = count % tiles;
  for (std::int64_t tile = 0; tile < tiles; ++tile) {
    const std::int64_t here = height + (tile < taller ? 1 : 0);
    by_height[here - 1](p, rows, reinterpret_cast<const char*>(upcoming) + (tile * pace * p.depth),
                        pace);
    rows += here;
  }
}

/// 2^exponent, for an exponent that gives a normal number.
float power_of_two(int exponent) { return std::bit_cast<float>((exponent + 127) << 23); }
int exponent_of(float positive) { return (std::bit_cast<std::int32_t>(positive) >> 23) - 127; }

class PairsWorker {
 public:
  PairsWorker(const PairedGemm& gemm, const float* left, const float* packed,
              const TileEpilogue& epilogue, std::byte* memory)
      : tiling_(gemm.tiling()),
        weights_(gemm.weights()),
        length_(weights_.depth / tiling_.window().taps()),
        stride_(gemm.row_stride()),
        left_(left),
        packed_(packed),
        factors_(packed + weights_.factors_start()),
        exponents_(packed + weights_.exponents_start()),
        corrections_(packed + weights_.corrections_start()),
        flags_(packed + weights_.flags_start()),
        epilogue_(epilogue),
        indirection_(reinterpret_cast<const float**>(memory)),
        copy_(reinterpret_cast<float*>(memory + tiling_.table_bytes())),
        partial_(copy_ + (tiling_.most_rows() * stride_)),
        rows_(reinterpret_cast<Row*>(partial_ + (tiling_.most_rows() * kWidth))) {}

  void run(std::int64_t task) {
    const auto [block, first, end] = tiling_.task(task);
    if (block != block_) take_block(block, packed_ + (first * weights_.depth * kWidth));
    for (std::int64_t panel = first; panel < end; ++panel) multiply_by(panel);
    epilogue_.apply(row_, count_, first * kWidth, tiling_.columns_in(first, end));
  }

 private:
  /// `upcoming` is the panel that it will be multiplied by first.
  void take_block(std::int64_t block, const float* upcoming) {
    is_warm_ = block_ >= 0 && tiling_.keeps_weights();
    block_ = block;
    row_ = tiling_.first_row(block);
    count_ = tiling_.first_row(block + 1) - row_;
    tiling_.fill_indirection<float>(block, left_, nullptr, indirection_);
    admitted_ = 0;
    for (std::int64_t index = 0, rejected = count_; index < count_; ++index) {
      Row row{static_cast<std::int32_t>(index), 0, 0};
      if (take_for_pairs(row, upcoming)) {
        rows_[admitted_++] = row;
      } else {
        take_for_plain_sums(row);
        rows_[--rejected] = row;
      }
    }
  }

  /// Calls `body(values, k, access)` for each vector of a row, which is at depth k.
  template <class Body>
  HWY_INLINE void for_each_in_row(std::int64_t index, const Body& body) const {
    const std::int64_t length = length_;
    for (std::int64_t start = 0; start < weights_.depth; start += length, index += count_) {
      const float* const tap = indirection_[index];
      for_each_vector(length, [&](std::int64_t i, auto access) {
        body(tap != nullptr ? access.load(tap + i) : splat(0), start + i, access);
      });
    }
  }

  /// Copies and scales a row, if the guard admits it.
  HWY_NOINLINE HWY_FLATTEN bool take_for_pairs(Row& row, const float* upcoming) const {
    const hn::RebindToSigned<Floats> integers;
    const Mask starts_pair = hn::RebindMask(
        Floats(), hn::And(hn::Iota(integers, 0), hn::Set(integers, 3)) == hn::Zero(integers));
    float* const copy = copy_ + (row.index * stride_);
    const float* const factors = factors_;
    const std::int64_t depth = weights_.depth;
    Vector products = splat(0);
    // Two sums take turns, which halves the chain of dependent multiply-adds.
    Vector energy = splat(0);
    Vector other_energy = splat(0);
    Vector bits = splat(0);
    // The next rows may lie in another core's cache, and the first weights in memory.
    const float* next = indirection_[std::min<std::int64_t>(row.index + 2, count_ - 1)];
    if (next == nullptr) next = copy;
    const float* const weights = upcoming + (row.index % kWidth * depth);
    for_each_in_row(row.index, [&](Vector given, std::int64_t k, auto access) {
      __builtin_prefetch(copy + k, 1);
      __builtin_prefetch(next + k);
      __builtin_prefetch(weights + k, 0, 2);
      const Vector values = given * access.load(factors + k);
      const Vector product =
          hn::IfThenElseZero(starts_pair, values * hn::Reverse2(Floats(), values));
      products += product;
      energy = std::exchange(other_energy, hn::MulAdd(product, product, energy));
      bits = hn::Or(bits, given);
    });
    // Whole numbers do not use a float's last bits, and their plain sums are exact.
    if (hn::AllTrue(integers, hn::And(hn::BitCast(integers, bits), hn::Set(integers, 3)) ==
                                  hn::Zero(integers)))
      return false;
    const float fourth_power =
        hn::ReduceSum(Floats(), energy + other_energy) * 4 / static_cast<float>(depth);
    if (!(fourth_power > 0x1p-100F && fourth_power < 0x1p100F)) return false;
    const int exponent = (exponent_of(fourth_power) + 2) >> 2;
    const float scale = power_of_two(-exponent);
    const Vector sizable = splat(kSizable * std::sqrt(std::sqrt(fourth_power)) * scale);
    Vector largest = splat(0);
    std::size_t count = 0;
    for_each_in_row(row.index, [&](Vector given, std::int64_t k, auto access) {
      const Vector values = given * access.load(factors + k) * splat(scale);
      access.store(values, copy + k);
      largest = hn::Max(largest, hn::Abs(values));
      count += hn::CountTrue(Floats(), hn::Abs(values) >= sizable);
    });
    row.exponent = static_cast<float>(exponent);
    row.correction = hn::ReduceSum(Floats(), products) * scale * scale;
    // A NaN may get past this, and makes all the row's sums NaN in either kernel.
    return hn::AllTrue(Floats(), largest < splat(0x1p20F)) &&
           static_cast<float>(count) >= kLeastSizable * static_cast<float>(depth);
  }

  /// Brings the largest element to about 2^40. From there the channels' factors and the weights
  /// cannot make a sum overflow, and the most room is left for small elements.
  HWY_NOINLINE HWY_FLATTEN void take_for_plain_sums(Row& row) const {
    Vector largest = splat(0x1p-80F);
    for_each_in_row(row.index, [&](Vector given, std::int64_t, auto) {
      largest = select(hn::Abs(given) > largest, hn::Abs(given), largest);
    });
    const int exponent = exponent_of(hn::ReduceMax(Floats(), largest)) - 40;
    const Vector scale = splat(power_of_two(-exponent));
    float* const copy = copy_ + (row.index * stride_);
    for_each_in_row(row.index, [&](Vector given, std::int64_t k, auto access) {
      access.store(given * scale * access.load(factors_ + k), copy + k);
    });
    row.exponent = static_cast<float>(exponent);
  }

  void multiply_by(std::int64_t panel) const {
    const std::int64_t depth = weights_.depth;
    const std::int64_t part = 4 * ceil_div(depth / 4, ceil_div(depth, kLongestPass));
    const std::int64_t column = panel * kWidth;
    for (const float* columns : {exponents_, corrections_})
      tiles::fetch_rows<tiles::kMostVectors, false>(columns + column, 0, 1);
    const std::int64_t paired = flags_[panel] != 0 ? admitted_ : 0;
    for (std::int64_t k = 0; k < depth; k += part) {
      const Pass pass{.left = copy_ + k,
                      .left_stride = stride_,
                      .panel = packed_ + (((panel * depth) + k) * kWidth),
                      .depth = std::min(part, depth - k),
                      .columns = tiling_.columns_in(panel, panel + 1),
                      .partial = partial_,
                      .is_first = k == 0,
                      .is_last = k + part >= depth,
                      .exponents = exponents_ + column,
                      .corrections = corrections_ + column,
                      .epilogue = epilogue_.at(row_, column)};
      const float* upcoming = pass.panel + (pass.depth * kWidth);
      if (upcoming == factors_) upcoming = packed_;
      std::int64_t size = is_warm_ ? 0 : part * kWidth;
      if (is_warm_ && panel == 0 && length_ == depth && indirection_[count_ - 1] != nullptr) {
        // The weights are cached already, so prefetch what are likely to be the next block's rows.
        upcoming = indirection_[count_ - 1];
        size = count_ * depth;
      }
      const bool most_are_paired = 2 * paired >= count_;
      multiply_rows<true>(pass, rows_, paired, upcoming, most_are_paired ? size : 0);
      multiply_rows<false>(pass, rows_ + paired, count_ - paired, upcoming,
                           most_are_paired ? 0 : size);
    }
  }

  const Tiling& tiling_;
  const PairedWeights& weights_;
  std::int64_t length_;
  std::int64_t stride_;
  const float* left_;
  const float* packed_;
  const float* factors_;
  const float* exponents_;
  const float* corrections_;
  const float* flags_;
  const TileEpilogue& epilogue_;
  /// A tap in the padding has a null pointer.
  const float** indirection_;
  float* copy_;
  float* partial_;
  /// The admitted rows come first.
  Row* rows_;
  std::int64_t admitted_ = 0;
  std::int64_t block_ = -1;
  std::int64_t row_ = 0;
  std::int64_t count_ = 0;
  /// All the weights are in this thread's cache.
  bool is_warm_ = false;
};

void work_on_pairs(const PairedGemm& gemm, const float* left, const float* packed,
                   const TileEpilogue& epilogue, std::byte* memory, Tasks& tasks, int thread) {
  PairsWorker worker(gemm, left, packed, epilogue, memory);
  while (const auto task = tasks.next(thread)) worker.run(*task);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(work_on_pairs);

PairedGemm::PairedGemm(const Sliding& window, std::int64_t length, std::int64_t columns,
                       int threads)
    : plain_(window, length, columns, threads),
      tiling_(window, length, columns, threads, Tiling::Rows::scaled),
      weights_{window.taps() * length, columns} {}

// An odd number of cache lines, so that a tile's rows fall into different cache sets.
std::int64_t PairedGemm::row_stride() const { return (ceil_div(weights_.depth, 16) | 1) * 16; }

std::int64_t PairedGemm::bytes_for_each_thread() const {
  // A row has its copy, its partial sums, and a line for what else is known of it.
  const std::int64_t floats = tiling_.most_rows() * (row_stride() + tiling_.width() + 16);
  return tiling_.table_bytes() + (floats * std::int64_t{sizeof(float)});
}

std::int64_t PairedGemm::workspace() const {
  return std::max(bytes_for_each_thread() * tiling_.threads(), plain_.workspace());
}

void PairedGemm::run(const float* left, const float* packed, const TileEpilogue& epilogue,
                     void* workspace) const {
  if (!weights_.is_scaled(packed)) return plain_.run(left, packed, epilogue, {}, workspace);
  share_tasks(tiling_.tasks(), tiling_.threads(), [&](Tasks& tasks, int thread) {
    std::byte* const memory =
        static_cast<std::byte*>(workspace) + (thread * bytes_for_each_thread());
    HWY_DYNAMIC_DISPATCH(work_on_pairs)(*this, left, packed, epilogue, memory, tasks, thread);
  });
}

}  // namespace opweave::kernels
#endif
