#pragma once

#include <vector>

#include "backends/cpu/maps.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave::cpu {

/// A plan whose first output follows the layout of its inputs, may overwrite any of them and
/// accumulates. It has no `run` yet.
Plan elementwise_layouts(const Problem& problem);

/// Steps of an epilogue as passes over a kernel's finished output.
class EpiloguePasses {
 public:
  /// The steps from number `first` on, over the plan's first output. Their operands' layouts in
  /// the plan are made addressable.
  EpiloguePasses(const Problem& problem, Plan& plan, std::size_t first = 0);

  void run(const Arguments& arguments) const;

 private:
  struct Pass {
    kernels::Map map;
    int operand;
  };

  std::vector<Pass> passes_;
};

}  // namespace opweave::cpu
