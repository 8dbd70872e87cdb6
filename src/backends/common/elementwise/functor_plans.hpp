#pragma once

#include <string_view>

#include "backends/common/elementwise/mapper.hpp"

/// Plans made of the functors in kernels/common/functor_table.inc.
namespace opweave {

/// One functor over some of a plan's inputs. Without a name it copies its one input.
class FunctorPass {
 public:
  /// Among `inputs`, this stands for an array in the workspace.
  static constexpr int kWorkspace = -1;

  FunctorPass(Mapper mapper, const Problem& problem, const Plan& plan, std::string_view functor,
              const MapOperand& output, std::vector<int> inputs, const Descriptor& workspace = {});

  void run(const Arguments& arguments, void* output, const kernels::Scalars& scalars = {}) const;

 private:
  MapPass map_;
  std::vector<int> inputs_;
};

/// Gives a functor's scalars from the call's options and the result's dtype.
using ScalarsOf = kernels::Scalars (*)(OptionsView, DType);

/// Applies the functor to all of the problem's inputs, and then its epilogue, in one pass.
Plan plan_functor(Mapper mapper, const Problem& problem, std::string_view functor,
                  ScalarsOf scalars = nullptr);

}  // namespace opweave
