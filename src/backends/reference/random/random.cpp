#include "ops/random/random.hpp"

#include <numbers>

#include "backends/reference/random/words.hpp"
#include "backends/reference/sort/order.hpp"
#include "backends/reference/tensor.hpp"

namespace opweave::reference {
namespace {

template <class Options>
std::uint64_t two_words(const Options& o, std::int64_t i) {
  const auto word = [&](std::int64_t k) { return random_word(o.seed.value_or(0), o.offset, k); };
  return word(2 * i) + (word((2 * i) + 1) << 32);
}

template <class Options>
double unit_value(const Options& o, DType dtype, std::int64_t i) {
  if (dtype == DType::f64) return static_cast<double>(two_words(o, i) >> 11) * 0x1p-53;
  return static_cast<double>(random_word(o.seed.value_or(0), o.offset, i) >> 8) * 0x1p-24;
}

void uniform(Real& call) {
  const auto& o = call.options.as<RandomUniformOptions>();
  for (std::int64_t i = 0; i < o.shape.product(); ++i) {
    const double value = o.low + ((o.high - o.low) * unit_value(o, o.dtype, i));
    call.out[0].values(i) = converted(value, o.dtype) < o.high ? value : o.low;
  }
}

void normal(Real& call) {
  const auto& o = call.options.as<RandomNormalOptions>();
  for (std::int64_t i = 0; i < o.shape.product(); ++i) {
    const double radius = std::sqrt(-2 * std::log(1 - unit_value(o, o.dtype, i - (i % 2))));
    const double angle = 2 * std::numbers::pi * unit_value(o, o.dtype, i - (i % 2) + 1);
    call.out[0].values(i) =
        o.mean + (o.std * radius * (i % 2 == 0 ? std::cos(angle) : std::sin(angle)));
  }
}

void integers(Call<Number>& call) {
  __extension__ using Wide = __int128;
  __extension__ using Product = unsigned __int128;
  const auto& o = call.options.as<RandomIntegersOptions>();
  for (std::int64_t i = 0; i < o.shape.product(); ++i) {
    const Product scaled = static_cast<Product>(Wide{o.high} - o.low) * two_words(o, i);
    call.out[0].values(i) = static_cast<std::int64_t>(o.low + static_cast<Wide>(scaled >> 64));
  }
}

void permutation(Real& call) {
  const auto& o = call.options.as<RandomPermutationOptions>();
  std::vector<Number> keys(o.size);
  for (std::int64_t i = 0; i < o.size; ++i) keys[i] = two_words(o, i);
  const auto order = sorted_positions(o.size, false, [&](std::int64_t i) { return keys[i]; });
  std::ranges::copy(order, call.out[0].values.begin());
}

void categorical(Real& call) {
  const auto& o = call.options.as<RandomCategoricalOptions>();
  const Tensor<double>& weights = call.in[0];
  const std::int64_t classes = weights.shape.back();
  for (std::int64_t row = 0; row < weights.values.size() / classes; ++row) {
    const auto own = weights.values.segment(row * classes, classes);
    std::vector<double> sums(classes);
    std::partial_sum(own.begin(), own.end(), sums.begin());
    if ((own < 0).any() || sums.back() == 0 || !std::isfinite(sums.back())) reject_weights(row);
    for (std::int64_t i = row * o.samples; i < (row + 1) * o.samples; ++i) {
      const double drawn = unit_value(o, DType::f64, i) * sums.back();
      const auto chosen =
          std::ranges::find_if(sums, [&](double sum) { return sum > drawn || sum == sums.back(); });
      call.out[0].values(i) = static_cast<double>(chosen - sums.begin());
    }
  }
}

}  // namespace

void add_random_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("random_uniform", uniform));
  kernels.push_back(kernel("random_normal", normal));
  kernels.push_back(kernel_on_numbers("random_integers", integers));
  kernels.push_back(kernel("random_permutation", permutation));
  kernels.push_back(kernel("random_categorical", categorical));
}

}  // namespace opweave::reference
