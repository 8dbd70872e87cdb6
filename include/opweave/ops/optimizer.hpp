#pragma once

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

/// Steps of torch.optim's optimizers, each in one pass over memory.
///
/// The parameter and the state are updated in place unless `out` has another destination for them.
/// The gradient and the state have the parameter's shape, and its dtype or, if that is a half type,
/// f32. The gradient of an f32 parameter may also be f16 or bf16. Half types are computed in f32
/// and rounded once. Changing an option builds no new plan.
namespace opweave {

struct SgdOptions {
  double learning_rate = 1e-3;
  /// Anything but 0 needs a momentum buffer. 0 leaves the buffer as it is.
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  /// Needs momentum and no dampening.
  bool nesterov = false;
  bool maximize = false;
  /// The buffer starts as this step's gradient, undampened, whatever it held.
  bool first_step = false;
};

template <class T>
struct SgdState {
  T parameter = {};
  T momentum_buffer = {};
};

/// One step of stochastic gradient descent, as `torch.optim.SGD` takes it.
SgdState<Array> sgd_step(const Array& parameter, const Array& grad,
                         const Array& momentum_buffer = {}, const SgdOptions& options = {},
                         const SgdState<Output>& out = {});

struct AdamWOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 1e-2;
  /// The number of this step, from 1.
  std::int64_t step = 1;
  bool maximize = false;
};

template <class T>
struct AdamWState {
  T parameter = {};
  T first_moment = {};
  T second_moment = {};
};

/// Adam with decoupled weight decay. The moments are zero before the first step.
AdamWState<Array> adamw_step(const Array& parameter, const Array& grad, const Array& first_moment,
                             const Array& second_moment, const AdamWOptions& options = {},
                             const AdamWState<Output>& out = {});

}  // namespace opweave

#pragma GCC visibility pop
