#pragma once

#include <cmath>

#include "kernels/common/optimizer.hpp"
#include "ops/elementwise/momentum.hpp"

/// From a call's options to the numbers of its step.
namespace opweave {

/// Throws for a momentum without a buffer.
inline kernels::SgdStep sgd_step_of(OptionsView options, bool has_buffer) {
  const auto& o = options.as<SgdOptions>();
  check_momentum(o, has_buffer);
  return {o.learning_rate, o.momentum, o.dampening, o.weight_decay,
          o.nesterov,      o.maximize, o.first_step};
}

inline kernels::AdamWStep adamw_step_of(OptionsView options) {
  const auto& o = options.as<AdamWOptions>();
  return {.shrink = 1 - (o.learning_rate * o.weight_decay),
          .step_size = o.learning_rate / (1 - std::pow(o.beta1, o.step)),
          .root_scale = 1 / std::sqrt(1 - std::pow(o.beta2, o.step)),
          .beta1 = o.beta1,
          .beta2 = o.beta2,
          .epsilon = o.epsilon,
          .maximize = o.maximize};
}

}  // namespace opweave
