// A thread sorts whole lines, as entries of a key and a position. Long lines get a radix sort,
// which keeps equal keys in order. If few elements are kept, a line is instead filtered against the
// worst of the best entries so far, so that most elements cost one comparison.

#include "kernels/cpu/sort/sort.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::kernels {
namespace {

/// A shorter line does not repay the radix sort's tables.
constexpr std::int64_t kShortestForRadix = 96;
constexpr std::int64_t kChunk = 64;

/// An entry whose key and position fit in 32 bits each.
struct NarrowEntry {
  NarrowEntry() = default;
  NarrowEntry(std::uint64_t key, std::int64_t position) : bits((key << 32) | position) {}
  bool operator<(const NarrowEntry& other) const { return bits < other.bits; }

  std::uint64_t bits;
};

std::uint64_t key_of(NarrowEntry entry) { return entry.bits >> 32; }
std::uint64_t key_of(SortEntry entry) { return entry.key; }
std::int64_t position_of(NarrowEntry entry) { return static_cast<std::uint32_t>(entry.bits); }
std::int64_t position_of(SortEntry entry) { return entry.position; }

bool is_narrow(const LineSort& sort) {
  return size_of(sort.element) <= 4 && sort.lines.length <= std::int64_t{1} << 32;
}

bool filters(const LineSort& sort) { return 8 * sort.kept <= sort.lines.length; }

/// The entries that one thread needs room for.
std::int64_t entries_for(const LineSort& sort) {
  return filters(sort) ? (2 * sort.kept) + (2 * kChunk) : 2 * sort.lines.length;
}

template <class Entry>
class Sorter {
 public:
  Sorter(const LineSort& sort, const SortData& data, Entry* entries)
      : sort_(sort), data_(data), entries_(entries) {}

  void run(std::int64_t line) const {
    const std::int64_t from = sort_.start_of(line, sort_.lines.length);
    const std::int64_t to = sort_.start_of(line, sort_.kept);
    const std::int64_t step = sort_.lines.inner;
    const Entry* const sorted = filters(sort_) ? best_of(from) : all_of(from);
    for (std::int64_t i = 0; i < sort_.kept; ++i) {
      const std::int64_t position = position_of(sorted[i]);
      data_.deliver(sort_.element, from + (position * step), position, to + (i * step));
    }
  }

 private:
  void load(std::int64_t start, std::int64_t first, std::int64_t count, Entry* to) const {
    const std::uint64_t flip = sort_.descending ? ~0ULL >> (64 - (8 * size_of(sort_.element))) : 0;
    const auto load_as = [&, x = data_.x](Element element, std::int64_t step) {
      for (std::int64_t i = first; i < first + count; ++i)
        *to++ = {sort_key(x, element, start + (i * step)) ^ flip, i};
    };
    // The compiler vectorizes the most usual case.
    if (sort_.element == Element::f32 && sort_.lines.inner == 1) return load_as(Element::f32, 1);
    load_as(sort_.element, sort_.lines.inner);
  }

  const Entry* all_of(std::int64_t start) const {
    const std::int64_t length = sort_.lines.length;
    load(start, 0, length, entries_);
    if (length < kShortestForRadix) {
      std::sort(entries_, entries_ + length);
      return entries_;
    }
    Entry* from = entries_;
    Entry* to = entries_ + length;
    for (int shift = 0; shift < 8 * size_of(sort_.element); shift += 8) {
      const auto digit = [shift](Entry entry) { return (key_of(entry) >> shift) & 255; };
      std::array<std::int64_t, 256> places = {};
      for (std::int64_t i = 0; i < length; ++i) ++places[digit(from[i])];
      if (places[digit(from[0])] == length) continue;
      std::exclusive_scan(places.begin(), places.end(), places.begin(), std::int64_t{0});
      for (std::int64_t i = 0; i < length; ++i) to[places[digit(from[i])]++] = from[i];
      std::swap(from, to);
    }
    return from;
  }

  const Entry* best_of(std::int64_t start) const {
    const std::int64_t kept = sort_.kept;
    load(start, 0, kept, entries_);
    Entry worst = *std::max_element(entries_, entries_ + kept);
    std::int64_t count = kept;
    for (std::int64_t first = kept; first < sort_.lines.length; first += kChunk) {
      const std::int64_t size = std::min(kChunk, sort_.lines.length - first);
      std::array<Entry, kChunk> chunk;
      load(start, first, size, chunk.data());
      for (std::int64_t i = 0; i < size; ++i) {
        if (chunk[i] < worst) entries_[count++] = chunk[i];
      }
      if (count < 2 * kept) continue;
      std::nth_element(entries_, entries_ + kept - 1, entries_ + count);
      worst = entries_[kept - 1];
      count = kept;
    }
    std::sort(entries_, entries_ + count);
    return entries_;
  }

  LineSort sort_;
  SortData data_;
  Entry* entries_;
};

int threads_of(const LineSort& sort, int threads) {
  const std::int64_t cost = sort.lines.length * (filters(sort) ? 2 : 16);
  return static_cast<int>(std::clamp<std::int64_t>(sort.line_count(), 1,
                                                   threads_for(sort.line_count() * cost, threads)));
}

template <class Entry>
void run_as(const LineSort& sort, const SortData& data, void* workspace, int threads) {
  parallel_for(sort.line_count(), threads, [&](std::int64_t begin, std::int64_t end, int thread) {
    const Sorter sorter(sort, data, static_cast<Entry*>(workspace) + (thread * entries_for(sort)));
    for (std::int64_t line = begin; line < end; ++line) sorter.run(line);
  });
}

}  // namespace

std::int64_t workspace_bytes(const LineSort& sort, int threads) {
  const std::int64_t size = is_narrow(sort) ? sizeof(NarrowEntry) : sizeof(SortEntry);
  return threads_of(sort, threads) * entries_for(sort) * size;
}

void run(const LineSort& sort, const SortData& data, void* workspace, int threads) {
  const auto sort_lines = is_narrow(sort) ? run_as<NarrowEntry> : run_as<SortEntry>;
  sort_lines(sort, data, workspace, threads_of(sort, threads));
}

}  // namespace opweave::kernels
