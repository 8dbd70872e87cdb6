// What a user of an installation writes: it fails unless a tuned kernel gives the right answer.

#include <algorithm>
#include <cmath>
#include <iostream>
#include <opweave/onnx.hpp>
#include <opweave/opweave.hpp>

namespace ow = opweave;

int main() try {
  ow::Context context({.tune = true, .cache_dir = ""});
  const ow::Context::Scope scope(context);
  const ow::Array x = ow::fill({{1, 32, 16, 16}, ow::DType::f32, 1});
  const ow::Array weights = ow::freeze(ow::fill({{32, 32, 3, 3}, ow::DType::f32, 0.5}));
  const std::vector<float> y = ow::conv(x, weights).to_vector();

  const ow::Explanation explanation = ow::explain([&] { ow::conv(x, weights); });
  std::cout << to_string(explanation) << '\n';
  const bool is_tuned = !explanation.timings.empty() && ow::stats().reference_fallbacks == 0;
  const bool is_right =
      std::ranges::all_of(y, [](float sum) { return std::abs(sum - 144) < 1e-3; });
  return is_tuned && is_right && !ow::onnx::supported_operators().empty() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
