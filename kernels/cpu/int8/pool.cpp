// A task is one line of the result. Each position goes through its window once for each vector of
// channels. Signed bytes are shifted by 128, which keeps their order.

#include "kernels/cpu/int8/pool.hpp"

#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/int8/pool.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/simd/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

constexpr std::uint8_t kSign = 0x80;

/// The windows of one line of the result.
class Line {
 public:
  Line(const BytePool& pool, const std::uint8_t* x, std::int64_t line)
      : pool_(pool),
        deep_(window_at(pool.axes[0], line / pool.axes[1].output % pool.axes[0].output)),
        down_(window_at(pool.axes[1], line % pool.axes[1].output)),
        line_stride_(pool.axes[2].input * pool.channels),
        plane_stride_(pool.axes[1].input * line_stride_),
        image_(x + (line / pool.axes[1].output / pool.axes[0].output * pool.axes[0].input *
                    plane_stride_)) {}

  void move_to(std::int64_t position) { across_ = window_at(pool_.axes[2], position); }
  std::int64_t taps() const { return deep_.count * down_.count * across_.count; }
  std::int64_t divisor() const { return deep_.divisor * down_.divisor * across_.divisor; }

  template <class Visit>
  HWY_INLINE void for_each_pixel(const Visit& visit) const {
    for (std::int64_t i = 0; i < deep_.count; ++i) {
      for (std::int64_t j = 0; j < down_.count; ++j) {
        const std::uint8_t* const line =
            image_ + (deep_.source(i) * plane_stride_) + (down_.source(j) * line_stride_);
        for (std::int64_t k = 0; k < across_.count; ++k)
          visit(line + (across_.source(k) * pool_.channels));
      }
    }
  }

 private:
  const BytePool& pool_;
  PoolWindow deep_;
  PoolWindow down_;
  PoolWindow across_ = {};
  std::int64_t line_stride_;
  std::int64_t plane_stride_;
  const std::uint8_t* image_;
};

HWY_FLATTEN void find_maxima(const BytePool& given, const std::uint8_t* x, bool is_signed,
                             std::uint8_t* result, std::int64_t number) {
  const BytePool pool = given;
  const hn::ScalableTag<std::uint8_t> d;
  constexpr auto kBytes = static_cast<std::int64_t>(hn::MaxLanes(d));
  const auto flip = hn::Set(d, is_signed ? kSign : 0);
  Line line(pool, x, number);
  result += number * pool.axes[2].output * pool.channels;
  for (std::int64_t position = 0; position < pool.axes[2].output; ++position) {
    line.move_to(position);
    for (std::int64_t c = 0; c < pool.channels; c += kBytes) {
      const auto count = static_cast<std::size_t>(std::min(kBytes, pool.channels - c));
      auto greatest = hn::Zero(d);
      line.for_each_pixel([&](const std::uint8_t* pixel) {
        greatest = hn::Max(greatest, hn::Xor(hn::LoadN(d, pixel + c, count), flip));
      });
      hn::StoreN(hn::Xor(greatest, flip), d, result + (position * pool.channels) + c, count);
    }
  }
}

HWY_FLATTEN void find_means(const BytePool& given, const std::uint8_t* x,
                            const QuantizationParams& code, const Rescale& rescale,
                            std::int64_t number) {
  const BytePool pool = given;
  const hn::RebindToSigned<Floats> words;
  const hn::Rebind<std::uint8_t, Floats> d;
  const std::uint8_t offset = code.element == Element::s8 ? kSign : 0;
  constexpr std::int64_t kMostMeans = 256;
  std::array<float, kMostMeans> means;
  Line line(pool, x, number);
  for (std::int64_t position = 0; position < pool.axes[2].output; ++position) {
    line.move_to(position);
    const auto zeros =
        static_cast<std::int32_t>(line.taps() * (static_cast<int>(code.zero_point) + offset));
    for (std::int64_t first = 0; first < pool.channels; first += kMostMeans) {
      const std::int64_t channels = std::min(kMostMeans, pool.channels - first);
      for (std::int64_t c = 0; c < channels; c += kLanes) {
        const auto count = static_cast<std::size_t>(std::min(kLanes, channels - c));
        auto sum = hn::Set(words, -zeros);
        line.for_each_pixel([&](const std::uint8_t* pixel) {
          const auto bytes = hn::Xor(hn::LoadN(d, pixel + first + c, count), hn::Set(d, offset));
          sum += hn::PromoteTo(words, bytes);
        });
        const Vector total = hn::ConvertTo(Floats(), sum) * splat(code.scale);
        Whole().store(total / splat(static_cast<float>(line.divisor())), &means[c]);
      }
      rescale_values(reinterpret_cast<const std::byte*>(means.data()), {}, channels, rescale,
                     (number * pool.axes[2].output) + position, first);
    }
  }
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(find_maxima);
HWY_EXPORT(find_means);

namespace {

template <class Body>
void for_each_line(const BytePool& pool, const Body& body) {
  const auto& [deep, down, across] = pool.axes;
  const std::int64_t size = pool.images * deep.input * down.input * across.input * pool.channels;
  parallel_for(pool.images * deep.output * down.output, threads_for(size / 4, pool.threads),
               [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
                 for (std::int64_t line = begin; line < end; ++line) body(line);
               });
}

}  // namespace

void BytePool::maxima(const std::uint8_t* x, bool is_signed, std::uint8_t* result) const {
  for_each_line(*this, [&](std::int64_t line) {
    HWY_DYNAMIC_DISPATCH(find_maxima)(*this, x, is_signed, result, line);
  });
}

void BytePool::means(const std::uint8_t* x, const QuantizationParams& code,
                     const Rescale& rescale) const {
  for_each_line(*this, [&](std::int64_t line) {
    HWY_DYNAMIC_DISPATCH(find_means)(*this, x, code, rescale, line);
  });
}

}  // namespace opweave::kernels
#endif
