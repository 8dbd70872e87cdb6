#pragma once

#include <cudnn.h>

#include <algorithm>

#include "cuda/emulation/cudnn/library.hpp"
#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {

using emulation::cudnn;

inline const Device kGpu{DeviceType::cuda};

/// For `explain`, which plans and reads nothing.
inline Array unbacked(DType dtype, const Shape& shape, std::string_view layout = "row_major") {
  alignas(kStorageAlignment) static std::byte nothing;
  return Array::borrow(&nothing, {dtype, shape, layout}, kGpu);
}

/// Values from -1 to 1 in no simple order.
inline Array noise(DType dtype, const Shape& shape, std::string_view layout = "row_major") {
  static std::uint32_t state = 1;
  Floats values(shape.product());
  for (float& value : values) {
    state = (state * 1664525) + 1013904223;
    value = (static_cast<float>(state >> 16) / 32768) - 1;
  }
  const FreshContext context;
  return Array::from_values(shape, values).astype(dtype).to_layout(layout).to(kGpu);
}

inline bool last_plan_has(cudnnBackendNumericalNote_t note) {
  return std::ranges::count(cudnn().notes, note) > 0;
}

/// Each test starts without plans.
class Cudnn : public ::testing::Test {
 protected:
  Cudnn() { plan_cache::clear(); }
  ~Cudnn() override {
    cudnn().on_run = {};
    cudnn().compiles = false;
    cudnn().build_status = CUDNN_STATUS_SUCCESS;
  }
};

}  // namespace opweave::testing
