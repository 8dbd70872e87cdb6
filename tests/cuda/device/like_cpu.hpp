#pragma once

#include <cmath>

#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {

/// Whole numbers from -50 to 50 in no simple order, which every signed dtype holds.
inline Array scrambled(const Shape& shape, DType dtype = DType::f32,
                       std::string_view layout = "row_major") {
  Floats values(shape.product());
  std::uint32_t state = 1;
  for (float& value : values) {
    state = (state * 1664525) + 1013904223;
    value = static_cast<float>((state >> 16) % 101) - 50;
  }
  return Array::from_values(shape, values).astype(dtype).to_layout(layout);
}

/// `function` gives the same for these arrays as for their copies on the GPU, within `tolerance`
/// times the larger of 1 and each element.
template <class Function, class... Arrays>
::testing::AssertionResult is_like_cpu(double tolerance, const Function& function,
                                       const Arrays&... arrays) {
  const Array on_cpu = function(arrays...);
  const Array on_gpu = function(arrays.to(Device{DeviceType::cuda})...);
  const auto expected = on_cpu.to_vector<double>();
  const auto actual = on_gpu.to_vector<double>();
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    if (std::abs(actual[i] - expected[i]) <= tolerance * std::max(1.0, std::abs(expected[i])))
      continue;
    return ::testing::AssertionFailure()
           << "element " << i << " of " << to_string(on_gpu.descriptor()) << " is " << actual[i]
           << ", expected " << expected[i];
  }
  return ::testing::AssertionSuccess();
}

}  // namespace opweave::testing
