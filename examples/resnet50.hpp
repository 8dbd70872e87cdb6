#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>
#include <vector>

#include "opweave/opweave.hpp"

namespace example {

namespace ow = opweave;

/// Uniform values with mean 0 and the given standard deviation.
inline ow::Array random_array(std::mt19937& random, const ow::Shape& shape, double deviation = 1) {
  const auto bound = static_cast<float>(deviation * std::sqrt(3.0));
  std::uniform_real_distribution<float> uniform(-bound, bound);
  std::vector<float> values(shape.product());
  std::ranges::generate(values, [&] { return uniform(random); });
  return ow::Array::from_values(shape, values);
}

/// ResNet-50 for inference, with seeded weights into which batch norm counts as folded.
class ResNet50 {
 public:
  explicit ResNet50(std::mt19937& random) : stem_(random, 3, 64, 7, 2) {
    std::int64_t channels = 64;
    std::int64_t width = 64;
    for (const int depth : {3, 4, 6, 3}) {
      for (int i = 0; i < depth; ++i) {
        const std::int64_t stride = i == 0 && width > 64 ? 2 : 1;
        Block& block = blocks_.emplace_back(Conv(random, channels, width, 1, 1),
                                            Conv(random, width, width, 3, stride),
                                            Conv(random, width, 4 * width, 1, 1));
        if (i == 0) block.shortcut = Conv(random, channels, 4 * width, 1, stride);
        channels = 4 * width;
      }
      width *= 2;
    }
    classifier_ = ow::freeze(random_array(random, {1000, channels}, 0.02));
    classifier_bias_ = ow::freeze(random_array(random, {1000}, 0.1));
  }

  /// Images [N, 3, H, W] to logits [N, 1000].
  ow::Array operator()(const ow::Array& images) const {
    const auto relu = ow::Epilogue().relu();
    ow::Array x = ow::max_pool(stem_(images, relu), {.kernel = 3, .stride = 2, .padding = 1});
    for (const Block& block : blocks_) {
      const ow::NodeName name("block " + std::to_string(&block - blocks_.data()));
      const ow::Array shortcut = block.shortcut ? (*block.shortcut)(x, {}) : x;
      x = block.mix(block.reduce(x, relu), relu);
      x = block.expand(x, ow::Epilogue().add(shortcut).relu());
    }
    x = ow::global_avg_pool(x).reshape({images.shape()[0], -1});
    return ow::linear(x, classifier_, classifier_bias_);
  }

 private:
  struct Conv {
    // Frozen weights are packed into the kernel's layout once, on first use.
    Conv(std::mt19937& random, std::int64_t in, std::int64_t out, std::int64_t size,
         std::int64_t stride)
        : weights(ow::freeze(
              random_array(random, {out, in, size, size}, 1 / std::sqrt(in * size * size)))),
          bias(ow::freeze(random_array(random, {out}, 0.1))),
          options{.stride = stride, .padding = size / 2} {}

    ow::Array operator()(const ow::Array& x, const ow::Epilogue& epilogue) const {
      return ow::conv(x, weights, bias, options, {}, epilogue);
    }

    ow::Array weights;
    ow::Array bias;
    ow::ConvOptions options;
  };

  struct Block {
    Conv reduce;
    Conv mix;
    Conv expand;
    std::optional<Conv> shortcut = {};
  };

  Conv stem_;
  std::vector<Block> blocks_;
  ow::Array classifier_;
  ow::Array classifier_bias_;
};

/// The distance between two arrays, relative to the second.
inline double relative_error(const ow::Array& actual, const ow::Array& expected) {
  const auto a = actual.to_vector<double>();
  const auto b = expected.to_vector<double>();
  double difference = 0;
  double size = 0;
  for (std::size_t i = 0; i < b.size(); ++i) {
    difference += (a[i] - b[i]) * (a[i] - b[i]);
    size += b[i] * b[i];
  }
  return std::sqrt(difference / size);
}

}  // namespace example
