// Sums run in double or 64-bit integers, on chunks that are converted in L1. Adjacent lines advance
// together, in a loop that compilers vectorize. A single line advances four elements at a time, so
// that only one addition in four waits for the last. If there are fewer strips of lines than
// threads, a first pass sums segments of them, which tells each segment where to start.

#include "kernels/cpu/reduce/cumsum.hpp"

#include <array>

#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::kernels {
namespace {

constexpr std::int64_t kChunk = 512;
/// Fewer adjacent lines than this do not pay for the calls that convert a row of them.
constexpr std::int64_t kNarrowestStrip = 8;

constexpr bool is_floating(Element element) { return element <= Element::f64; }

/// Replaces values[1] to values[count] by the running sums that start at values[0].
template <class T>
void scan(T* values, std::int64_t count) {
  T carry = values[0];
  std::int64_t i = 1;
  for (; i + 3 <= count; i += 4) {
    const T one = values[i];
    const T two = one + values[i + 1];
    const T three = two + values[i + 2];
    const T four = three + values[i + 3];
    values[i] = carry + one;
    values[i + 1] = carry + two;
    values[i + 2] = carry + three;
    values[i + 3] = carry += four;
  }
  for (; i <= count; ++i) values[i] = carry += values[i];
}

}  // namespace

struct Cumsum::Segment {
  /// In bytes: where it starts, and from one element of a line to the next.
  std::int64_t offset;
  std::int64_t step;
  std::int64_t length;
  std::int64_t width;
};

Cumsum::Cumsum(const AxisLines& lines, Element element, const Mode& mode, int threads)
    : lines_(lines),
      mode_(mode),
      domain_(is_floating(element) ? Domain::f64 : Domain::i64),
      load_(row_loader(element, domain_)),
      store_(row_storer(element, domain_, mode.accumulate)),
      element_size_(size_of(element)),
      threads_(threads_for(2 * lines.outer * lines.length * lines.inner, threads)),
      width_(lines.inner < kNarrowestStrip ? 1 : std::min(lines.inner, kChunk)),
      strips_across_((lines.inner + width_ - 1) / width_) {
  if (lines.outer * strips_across_ < threads_) segments_ = threads_;
}

std::int64_t Cumsum::workspace() const {
  if (segments_ == 1) return 0;
  return lines_.outer * strips_across_ * segments_ * width_ * size_of(element_of(domain_));
}

Cumsum::Segment Cumsum::locate(std::int64_t number) const {
  const auto [outer, length, inner] = lines_;
  const std::int64_t strip = number / segments_;
  const std::int64_t line = strip % strips_across_ * width_;
  const std::int64_t longest = (length + segments_ - 1) / segments_;
  const std::int64_t done = std::min(number % segments_ * longest, length);
  const std::int64_t start = mode_.reverse ? length - 1 - done : done;
  return {((((strip / strips_across_ * length) + start) * inner) + line) * element_size_,
          (mode_.reverse ? -inner : inner) * element_size_, std::min(longest, length - done),
          std::min(width_, inner - line)};
}

template <class T>
void Cumsum::along(const Segment& segment, const std::byte* x, std::byte* y, T& carry) const {
  std::array<T, 1 + kChunk> values;
  for (std::int64_t i = 0; i < segment.length; i += kChunk) {
    const std::int64_t count = std::min(kChunk, segment.length - i);
    const std::int64_t at = segment.offset + (i * segment.step);
    values[0] = carry;
    load_(x + at, segment.step, count, &values[1]);
    scan(values.data(), count);
    carry = values[count];
    if (y != nullptr) store_(&values[mode_.exclusive ? 0 : 1], count, y + at, segment.step);
  }
}

template <class T>
void Cumsum::across(const Segment& segment, const std::byte* x, std::byte* y, T* carries) const {
  std::array<T, kChunk> values;
  const std::int64_t width = segment.width;
  for (std::int64_t i = 0; i < segment.length; ++i) {
    const std::int64_t at = segment.offset + (i * segment.step);
    load_(x + at, element_size_, width, values.data());
    if (y != nullptr && mode_.exclusive) store_(carries, width, y + at, element_size_);
    for (std::int64_t line = 0; line < width; ++line) carries[line] += values[line];
    if (y != nullptr && !mode_.exclusive) store_(carries, width, y + at, element_size_);
  }
}

template <class T>
void Cumsum::run_in(const std::byte* x, std::byte* y, T* totals) const {
  // If `sums` is null, a pass only stores each segment's total in `totals`.
  const auto pass = [&](std::byte* sums) {
    parallel_for(lines_.outer * strips_across_ * segments_, threads_,
                 [&](std::int64_t begin, std::int64_t end, int) {
                   std::array<T, kChunk> carries;
                   for (std::int64_t number = begin; number < end; ++number) {
                     std::fill_n(carries.begin(), width_, 0);
                     const std::int64_t earlier = sums == nullptr ? 0 : number % segments_;
                     for (std::int64_t other = number - earlier; other < number; ++other) {
                       for (std::int64_t i = 0; i < width_; ++i)
                         carries[i] += totals[(other * width_) + i];
                     }
                     if (width_ == 1) {
                       along(locate(number), x, sums, carries[0]);
                     } else {
                       across(locate(number), x, sums, carries.data());
                     }
                     if (sums == nullptr)
                       std::copy_n(carries.begin(), width_, totals + (number * width_));
                   }
                 });
  };
  if (segments_ > 1) pass(nullptr);
  pass(y);
}

void Cumsum::run(const void* x, void* y, void* workspace) const {
  const auto* const from = static_cast<const std::byte*>(x);
  auto* const to = static_cast<std::byte*>(y);
  if (domain_ == Domain::f64) return run_in(from, to, static_cast<double*>(workspace));
  run_in(from, to, static_cast<std::int64_t*>(workspace));
}

}  // namespace opweave::kernels
