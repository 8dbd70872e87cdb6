#pragma once

#include <string_view>

#include "backends/cpu/maps.hpp"
#include "opweave/extend/kernel.hpp"

/// Plans made of the functors in kernels/common/functor_table.inc.
namespace opweave::cpu {

/// One functor over some of a plan's inputs. Without a name it copies its one input.
class FunctorPass {
 public:
  /// Among `inputs`, this stands for an array in the workspace.
  static constexpr int kWorkspace = -1;

  FunctorPass(std::string_view functor, const MapOperand& output, std::vector<int> inputs,
              const Plan& plan, int threads, const Descriptor& workspace = {});

  void run(const Arguments& arguments, void* output, const kernels::Scalars& scalars = {}) const;

 private:
  kernels::Map map_;
  std::vector<int> inputs_;
};

/// Gives a functor's scalars from the call's options and the result's dtype.
using ScalarsOf = kernels::Scalars (*)(OptionsView, DType);

/// Applies the functor to all of the problem's inputs.
Plan plan_functor(const Problem& problem, std::string_view functor, ScalarsOf scalars = nullptr);

/// An array for intermediate values, in the type that `model` is computed in and its axis order.
Descriptor unrounded_like(const Descriptor& model);

/// Adds the backward kernels of the operators that broadcast.
void add_broadcast_backward_kernels(std::vector<Kernel>& kernels);

}  // namespace opweave::cpu
