// The innermost loop is called a line. Either one index serves all of it, and it moves as a row, or
// each element has its own index. Both cases are memory-bound, so the baseline instruction set is
// enough.
//
// Threads divide one loop. For a scatter it is one that moves through the table, so that a thread
// owns its places and visits their items in order: no atomics, and the same bits for any thread
// count. Where that would cut rows, every thread walks all the loops instead, and handles only the
// index values that it owns, by a hash.
//
// f16 and bf16 are added in three walks over the picked places: widen them into `sums`, add, and
// round. The first and the last may repeat for a repeated index, and no other place is touched.

#include "kernels/cpu/index/indexing.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "kernels/cpu/simd/rows.hpp"

namespace opweave::kernels {
namespace {

using Offsets = IndexedTransfer::Offsets;

/// Threads that divide a line get at least this much each, to stay off each other's cache lines.
constexpr std::int64_t kLeastShareOfLine = 64;
/// Threads divide the index values only with this many rows for each. With fewer, the hash would
/// give them uneven shares.
constexpr std::int64_t kLeastRowsOfOwner = 16;
/// Halves are converted in chunks that fit in L1.
constexpr std::int64_t kChunk = 512;

Offsets advanced(const Offsets& at, const Offsets& strides, std::int64_t steps) {
  return {at.table + (steps * strides.table), at.items + (steps * strides.items),
          at.indices + (steps * strides.indices)};
}

bool continues(const IndexedTransfer::Loop& outer, const IndexedTransfer::Loop& inner) {
  const auto [table, items, indices] = advanced({}, inner.strides, inner.size);
  return outer.strides.table == table && outer.strides.items == items &&
         outer.strides.indices == indices;
}

}  // namespace

/// One thread's part of a run.
class IndexedTransfer::Share {
 public:
  /// [begin, end) is its range of the loop that threads divide or, if there is none, of the buckets
  /// that `owns` hashes indices to.
  Share(const IndexedTransfer& transfer, const Data& data, std::int64_t begin, std::int64_t end)
      : transfer_(transfer),
        data_(data),
        begin_(begin),
        end_(end),
        along_(transfer.loops_.back().strides) {}

  void run() const {
    if (transfer_.transfer_ == Transfer::add) return add();
    switch (size_of(transfer_.element_)) {
      case 1: return move<1>();
      case 2: return move<2>();
      case 4: return move<4>();
      default: return move<8>();
    }
  }

 private:
  /// Calls `visit(start, count)` for each line, in chunks of at most `longest`.
  template <class Visit>
  void for_each_line(const Visit& visit,
                     std::int64_t longest = std::numeric_limits<std::int32_t>::max(), int depth = 0,
                     const Offsets& at = {}) const {
    const Loop& loop = transfer_.loops_[depth];
    const std::int64_t begin = depth == transfer_.shared_ ? begin_ : 0;
    const std::int64_t end = depth == transfer_.shared_ ? end_ : loop.size;
    if (&loop == &transfer_.loops_.back()) {
      if (!transfer_.shared_ && !owns(at)) return;
      for (std::int64_t i = begin; i < end; i += longest) {
        visit(advanced(at, loop.strides, i), std::min(longest, end - i));
      }
    } else if (const Loop& line = transfer_.loops_.back();
               &loop + 1 == &line && transfer_.shared_ && *transfer_.shared_ <= depth &&
               line.size <= longest) {
      // Short lines would not repay a call for each.
      for (std::int64_t i = begin; i < end; ++i) visit(advanced(at, loop.strides, i), line.size);
    } else {
      for (std::int64_t i = begin; i < end; ++i) {
        for_each_line(visit, longest, depth + 1, advanced(at, loop.strides, i));
      }
    }
  }

  /// Fibonacci hashing spreads indices of any stride evenly over the threads.
  bool owns(const Offsets& row) const {
    const std::int64_t index =
        transfer_.axis_.wrap(transfer_.axis_.element == Element::i32
                                 ? static_cast<const std::int32_t*>(data_.indices)[row.indices]
                                 : static_cast<const std::int64_t*>(data_.indices)[row.indices]);
    const std::uint64_t hash = (static_cast<std::uint64_t>(index) * 0x9E3779B97F4A7C15U) >> 32;
    const auto owner = static_cast<std::int64_t>((hash * transfer_.threads_) >> 32);
    return owner >= begin_ && owner < end_;
  }

  /// Calls `visit(i, place)` for each element of a line whose index is not ignored.
  template <class Index, class Visit>
  void for_each_place_as(const Offsets& start, std::int64_t count, const Visit& visit) const {
    // Local copies, which the stores cannot alias.
    const IndexedAxis axis = transfer_.axis_;
    const std::int64_t ignored =
        transfer_.ignored_.value_or(std::numeric_limits<std::int64_t>::min());
    const std::int64_t first = start.table;
    const Offsets along = along_;
    const Index* const indices = static_cast<const Index*>(data_.indices) + start.indices;
    if (along.indices == 1 && along.table == 0 && axis.stride == 1 && !transfer_.ignored_) {
      for (std::int64_t i = 0; i < count; ++i) visit(i, first + axis.wrap(indices[i]));
    } else if (along.indices != 0) {
      for (std::int64_t i = 0; i < count; ++i) {
        const std::int64_t index = axis.wrap(indices[i * along.indices]);
        if (index != ignored) visit(i, first + (i * along.table) + (index * axis.stride));
      }
    } else if (const std::int64_t index = axis.wrap(*indices); index != ignored) {
      const std::int64_t row = first + (index * axis.stride);
      if (along.table == 1) {
#pragma omp simd
        for (std::int64_t i = 0; i < count; ++i) visit(i, row + i);
      } else {
        for (std::int64_t i = 0; i < count; ++i) visit(i, row + (i * along.table));
      }
    }
  }

  template <class Visit>
  void for_each_place(const Offsets& start, std::int64_t count, const Visit& visit) const {
    if (transfer_.axis_.element == Element::i32) {
      for_each_place_as<std::int32_t>(start, count, visit);
    } else {
      for_each_place_as<std::int64_t>(start, count, visit);
    }
  }

  /// Calls `visit(element of the table, item)` for each pair.
  template <class T, class Visit>
  void for_each_pair(const Visit& visit) const {
    for_each_line([&](const Offsets& start, std::int64_t count) {
      T* const table = static_cast<T*>(data_.table);
      T* const items = static_cast<T*>(data_.items) + start.items;
      if (const std::int64_t stride = along_.items; stride == 1) {
        for_each_place(start, count, [=](auto i, auto place) { visit(table[place], items[i]); });
      } else {
        for_each_place(start, count,
                       [=](auto i, auto place) { visit(table[place], items[i * stride]); });
      }
    });
  }

  template <int kSize>
  [[gnu::flatten]] void move() const {
    // An array of bytes, since the elements may be misaligned.
    using T = std::array<std::byte, kSize>;
    const bool gathers = transfer_.transfer_ == Transfer::gather;
    if (along_.indices == 0 && along_.table == 1 && along_.items == 1) {
      for_each_line([&](const Offsets& start, std::int64_t count) {
        for_each_place(start, 1, [&](auto, auto place) {
          T* const row = static_cast<T*>(data_.table) + place;
          T* const items = static_cast<T*>(data_.items) + start.items;
          std::memcpy(gathers ? items : row, gathers ? row : items, count * kSize);
        });
      });
    } else if (gathers) {
      for_each_pair<T>([](T element, T& item) { item = element; });
    } else {
      for_each_pair<T>([](T& element, T item) { element = item; });
    }
  }

  template <class T>
  void add_as() const {
    for_each_pair<T>([](T& element, T item) { element += item; });
  }

  void add() const {
    switch (transfer_.element_) {
      case Element::f32: return add_as<float>();
      case Element::f64: return add_as<double>();
      case Element::s8:
      case Element::u8: return add_as<std::uint8_t>();
      case Element::i32: return add_as<std::uint32_t>();
      case Element::i64: return add_as<std::uint64_t>();
      case Element::boolean:
        return for_each_pair<std::uint8_t>([](auto& a, auto b) { a = (a | b) != 0 ? 1 : 0; });
      case Element::f16:
      case Element::bf16: return add_halves();
    }
  }

  void add_halves() const {
    const Element half = transfer_.element_;
    auto* const table = static_cast<std::uint16_t*>(data_.table);
    const auto* const items = static_cast<const std::uint16_t*>(data_.items);
    float* const sums = data_.sums;
    // Zeroed, because the elements of an ignored index are converted without having been set.
    std::array<std::uint16_t, kChunk> bits = {};
    std::array<float, kChunk> values = {};
    const auto widen_places = [&](const Offsets& start, std::int64_t count) {
      for_each_place(start, count, [&](auto i, auto place) { bits[i] = table[place]; });
      widen(half, bits.data(), count, values.data());
      for_each_place(start, count, [&](auto i, auto place) { sums[place] = values[i]; });
    };
    const auto add_items = [&](const Offsets& start, std::int64_t count) {
      const std::uint16_t* line = items + start.items;
      if (along_.items != 1) {
        for (std::int64_t i = 0; i < count; ++i) bits[i] = line[i * along_.items];
        line = bits.data();
      }
      widen(half, line, count, values.data());
      for_each_place(start, count, [&](auto i, auto place) { sums[place] += values[i]; });
    };
    const auto round_places = [&](const Offsets& start, std::int64_t count) {
      for_each_place(start, count, [&](auto i, auto place) { values[i] = sums[place]; });
      narrow(half, values.data(), count, bits.data());
      for_each_place(start, count, [&](auto i, auto place) { table[place] = bits[i]; });
    };
    for_each_line(widen_places, kChunk);
    for_each_line(add_items, kChunk);
    for_each_line(round_places, kChunk);
  }

  const IndexedTransfer& transfer_;
  Data data_;
  std::int64_t begin_;
  std::int64_t end_;
  /// The strides of a line.
  Offsets along_;
};

IndexedTransfer::IndexedTransfer(Transfer transfer, Element element, const std::vector<Loop>& loops,
                                 IndexedAxis axis, std::optional<std::int64_t> ignored, int threads)
    : transfer_(transfer), element_(element), axis_(axis), ignored_(ignored) {
  std::int64_t elements = 1;
  for (const Loop& loop : loops) {
    elements *= loop.size;
    if (loop.size == 1) continue;
    if (!loops_.empty() && continues(loops_.back(), loop)) {
      loops_.back() = {loops_.back().size * loop.size, loop.strides};
    } else {
      loops_.push_back(loop);
    }
  }
  if (elements <= 1) loops_ = {{elements}};
  choose_shared_loop(threads_for(elements, threads));
}

void IndexedTransfer::choose_shared_loop(int threads) {
  // Choose the loop whose longest share is the smallest fraction of it. An inner loop wins over an
  // outer one only if it is a tenth better.
  double best = 1;
  for (int i = 0; i < std::ssize(loops_) && threads > 1; ++i) {
    const Loop& loop = loops_[i];
    if (transfer_ != Transfer::gather && loop.strides.table == 0) continue;
    const std::int64_t least = &loop == &loops_.back() ? kLeastShareOfLine : 1;
    const std::int64_t shares = std::clamp<std::int64_t>(loop.size / least, 1, threads);
    const std::int64_t longest = (loop.size + shares - 1) / shares;
    const double fraction = static_cast<double>(longest) / static_cast<double>(loop.size);
    if (fraction < 0.9 * best) {
      best = fraction;
      shared_ = i;
      threads_ = static_cast<int>(shares);
    }
  }
  const Loop& line = loops_.back();
  const bool scatters_rows = transfer_ != Transfer::gather && line.strides.indices == 0;
  const auto picks_many = [&](const Loop& loop) {
    return loop.strides.indices != 0 && loop.size >= kLeastRowsOfOwner * threads;
  };
  if (scatters_rows && shared_ == std::ssize(loops_) - 1 &&
      std::ranges::any_of(loops_, picks_many)) {
    shared_.reset();
    threads_ = threads;
  }
}

void IndexedTransfer::run(const Data& data) const {
  parallel_for(
      shared_ ? loops_[*shared_].size : threads_, threads_,
      [&](std::int64_t begin, std::int64_t end, int) { Share(*this, data, begin, end).run(); });
}

}  // namespace opweave::kernels
