#pragma once

#include "kernels/common/element.hpp"

namespace opweave::kernels {

/// The checked targets of a loss over classes, and the loss's arithmetic for one of them.
struct ClassTargets {
  /// A class for each position, or if they are soft a probability for each score.
  const void* targets = nullptr;
  Element element = Element::i64;
  std::int64_t ignore_index = 0;
  /// One for each class, or null for ones.
  const float* weights = nullptr;
  float sum_of_weights = 0;
  /// Label smoothing: the probability that stays on the target's class, and what each class gets.
  float kept = 1;
  float shared = 0;

  OW_HOST_DEVICE bool is_soft() const { return element <= Element::f64; }

  // The functions below are for targets that are classes.

  OW_HOST_DEVICE std::int64_t target(std::int64_t position) const {
    return element == Element::i32 ? static_cast<const std::int32_t*>(targets)[position]
                                   : static_cast<const std::int64_t*>(targets)[position];
  }
  OW_HOST_DEVICE bool ignores(std::int64_t position) const {
    return target(position) == ignore_index;
  }
  OW_HOST_DEVICE float weight(std::int64_t position) const {
    return weights == nullptr ? 1 : weights[target(position)];
  }

  /// A gap is how far a logit lies below the largest. `log_sum` is log(sum(exp(-gap))).
  OW_HOST_DEVICE float cross_entropy(std::int64_t position, float log_sum, float target_gap,
                                     float weighted_gaps) const {
    const float loss = kept * weight(position) * (target_gap + log_sum);
    return shared == 0 ? loss : loss + (shared * (weighted_gaps + (sum_of_weights * log_sum)));
  }

  /// A logit's gradient is `by_probability` times its softmax, less `by_weight` times its class's
  /// weight, less `at_target` if that class is the target.
  struct Slopes {
    float by_probability = 0;
    float by_weight = 0;
    float at_target = 0;
  };
  OW_HOST_DEVICE Slopes slopes(std::int64_t position, float grad) const {
    if (ignores(position)) return {};
    const float at_target = grad * kept * weight(position);
    const float by_weight = shared == 0 ? 0 : grad * shared;
    return {at_target + (by_weight * sum_of_weights), by_weight, at_target};
  }
};

}  // namespace opweave::kernels
