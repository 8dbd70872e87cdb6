#pragma once

#include "opweave/extend/kernel.hpp"

/// Weights in a form that only one of our kernels reads. It is an opaque layout, so the dispatcher
/// and engines make and keep it as they do any other.
namespace opweave::cpu {

struct WeightsForm : NativeDescriptor {
  /// Gives a plan of `copy` from addressable weights into this form its workspace and its `run`.
  virtual void plan_making(const Problem& problem, Plan& plan) const = 0;
};

Descriptor describe_form(const Spec& weights, const std::string& name, std::int64_t bytes,
                         std::unique_ptr<WeightsForm> form);

Kernel weights_form_kernel();

}  // namespace opweave::cpu
