// What the steps of optimizer.hpp do to one value or one vector. Include this in a namespace that
// has `constant` and `sqrt` for T.

/// `buffer` is not used without momentum.
template <class T>
OW_HOST_DEVICE inline void update(const SgdStep& step, T grad, T& parameter, T& buffer) {
  const auto number = [&](double value) { return constant(grad, value); };
  if (step.maximize) grad = grad * number(-1);
  // A term that is switched off must not turn an infinity into NaN.
  if (step.weight_decay != 0) grad = grad + (number(step.weight_decay) * parameter);
  if (step.momentum != 0) {
    const T momentum = number(step.momentum);
    buffer = step.first_step ? grad : (momentum * buffer) + (number(1 - step.dampening) * grad);
    grad = step.nesterov ? grad + (momentum * buffer) : buffer;
  }
  parameter = parameter - (number(step.learning_rate) * grad);
}

template <class T>
OW_HOST_DEVICE inline void update(const AdamWStep& step, T grad, T& parameter, T& first,
                                  T& second) {
  const auto number = [&](double value) { return constant(grad, value); };
  if (step.maximize) grad = grad * number(-1);
  // Interpolating from the nearer end is exact at both.
  const T change = grad - first;
  first = step.beta1 > 0.5 ? first + (number(1 - step.beta1) * change)
                           : grad - (number(step.beta1) * change);
  second = (number(step.beta2) * second) + (number(1 - step.beta2) * grad * grad);
  const T root = (sqrt(second) * number(step.root_scale)) + number(step.epsilon);
  parameter = (number(step.shrink) * parameter) - (number(step.step_size) * first / root);
}
