#pragma once

#include <cmath>
#include <cstring>

#include "kernels/common/jobs/sort.hpp"
#include "kernels/common/philox.hpp"

/// The jobs of opweave/ops/random.hpp. An item is usually one block of four random words.
namespace opweave::kernels {

struct RandomWords {
  OW_HOST_DEVICE philox::Block operator[](std::int64_t block) const {
    const std::uint64_t counter = offset + block;
    return philox::generate({{philox::low(counter), philox::high(counter), 0, 0}},
                            seed + (addend != nullptr ? static_cast<std::uint64_t>(*addend) : 0));
  }

  std::uint64_t seed;
  std::uint64_t offset;
  /// Null, or a part of the seed that is in the device's memory.
  const std::int64_t* addend = nullptr;
};

OW_HOST_DEVICE inline std::uint64_t pair_of_words(const philox::Block& block, int i) {
  return i == 0 ? (std::uint64_t{block.words[1]} << 32) | block.words[0]
                : (std::uint64_t{block.words[3]} << 32) | block.words[2];
}

/// The values of T that one block gives.
template <class T>
inline constexpr int kDrawsInBlock = 16 / sizeof(T);

/// Value `i` of a block, from 0 to below 1.
template <class T>
OW_HOST_DEVICE T unit_value(const philox::Block& block, int i) {
  if constexpr (sizeof(T) == 4) {
    return static_cast<T>(static_cast<std::int32_t>(block.words[i] >> 8)) * 0x1p-24F;
  } else {
    return static_cast<T>(static_cast<std::int64_t>(pair_of_words(block, i) >> 11)) * 0x1p-53;
  }
}

/// The nearest value of a half type, as a float. A value beyond f16's range stays finite.
OW_HOST_DEVICE inline float rounded_to_half(Element half, float value) {
  if (half == Element::f16 && std::fabs(value) < 0x1p-14F) {
    // The floats from a half on are as far apart as f16's subnormal numbers.
    const float shift = std::copysign(0.5F, value);
    return (value + shift) - shift;
  }
  const int dropped = half == Element::f16 ? 13 : 16;
  std::uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  bits += (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1);
  bits = bits >> dropped << dropped;
  memcpy(&value, &bits, sizeof bits);
  return value;
}

template <class T>
struct RandomUniform {
  OW_HOST_DEVICE void operator()(std::int64_t item) const {
    const philox::Block block = words[item];
    for (int i = 0; i < kDrawsInBlock<T>; ++i) {
      auto value = static_cast<T>(low + ((high - low) * unit_value<T>(block, i)));
      if (size_of(element) == 2) value = rounded_to_half(element, static_cast<float>(value));
      const std::int64_t at = (item * kDrawsInBlock<T>)+i;
      if (at < count) result[at] = value < high ? value : static_cast<T>(low);
    }
  }

  RandomWords words;
  /// The type that the result will be converted to.
  Element element;
  double low;
  double high;
  std::int64_t count;
  T* result;
};

template <class T>
struct RandomNormal {
  OW_HOST_DEVICE void operator()(std::int64_t item) const {
    const philox::Block block = words[item];
    for (int i = 0; i < kDrawsInBlock<T>; i += 2) {
      const T radius = std::sqrt(-2 * std::log(1 - unit_value<T>(block, i)));
      // Whole quarter turns are taken off exactly, so that the angle is small when it is rounded.
      const T quarters = 4 * unit_value<T>(block, i + 1);
      const auto whole = static_cast<int>(quarters + static_cast<T>(0.5));
      const T angle = (quarters - static_cast<T>(whole)) * static_cast<T>(1.5707963267948966);
      const T cosine = std::cos(angle);
      const T sine = std::sin(angle);
      const T cosines[] = {cosine, -sine, -cosine, sine};
      for (int k = 0; k < 2; ++k) {
        const std::int64_t at = (item * kDrawsInBlock<T>)+i + k;
        if (at < count)
          result[at] = static_cast<T>(mean + (deviation * radius * cosines[(whole - k) & 3]));
      }
    }
  }

  RandomWords words;
  double mean;
  double deviation;
  std::int64_t count;
  T* result;
};

struct RandomIntegers {
  /// The high half of the product.
  OW_HOST_DEVICE static std::uint64_t scaled(std::uint64_t a, std::uint64_t b) {
    const std::uint64_t a0 = philox::low(a);
    const std::uint64_t a1 = philox::high(a);
    const std::uint64_t first = (a1 * philox::low(b)) + philox::high(a0 * philox::low(b));
    const std::uint64_t second = (a0 * philox::high(b)) + philox::low(first);
    return (a1 * philox::high(b)) + philox::high(first) + philox::high(second);
  }

  OW_HOST_DEVICE void operator()(std::int64_t item) const {
    const philox::Block block = words[item];
    for (int i = 0; i < 2 && (2 * item) + i < count; ++i) {
      const std::uint64_t number = pair_of_words(block, i);
      result[(2 * item) + i] =
          static_cast<std::int64_t>(low + (range == 0 ? number : scaled(range, number)));
    }
  }

  RandomWords words;
  std::uint64_t low;
  /// 0 stands for 2^64.
  std::uint64_t range;
  std::int64_t count;
  std::int64_t* result;
};

/// Writes the running sums of a row of weights, and checks them.
template <class T>
struct SumWeights {
  OW_HOST_DEVICE void operator()(std::int64_t row) const {
    double sum = 0;
    for (std::int64_t i = row * classes; i < (row + 1) * classes; ++i) {
      sum += weights[i] >= 0 ? weights[i] : std::numeric_limits<double>::quiet_NaN();
      sums[i] = sum;
    }
  }

  std::int64_t classes;
  const T* weights;
  double* sums;
};

struct CheckWeightSums {
  OW_HOST_DEVICE BadValue operator()(std::int64_t row) const {
    const double total = sums[((row + 1) * classes) - 1];
    return {total <= 0 || !std::isfinite(total), row};
  }

  std::int64_t classes;
  const double* sums;
};

/// An item is one sample.
struct RandomCategorical {
  OW_HOST_DEVICE void operator()(std::int64_t i) const {
    const double* const row = sums + (i / samples * classes);
    const double total = row[classes - 1];
    const double drawn = unit_value<double>(words[i / 2], static_cast<int>(i % 2)) * total;
    // The product may round up to the total, and a last class of weight zero must not be drawn.
    result[i] = count_leading(classes - 1,
                              [&](std::int64_t k) { return row[k] <= drawn && row[k] < total; });
  }

  RandomWords words;
  std::int64_t classes;
  std::int64_t samples;
  const double* sums;
  std::int64_t* result;
};

}  // namespace opweave::kernels
