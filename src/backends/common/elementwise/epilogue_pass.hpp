#pragma once

#include <vector>

#include "backends/common/elementwise/mapper.hpp"

namespace opweave {

/// Whether the steps from number `first` on give the same for a result that was rounded before
/// them.
bool keeps_rounded_values(const Problem& problem, std::size_t first);

/// Steps of an epilogue as one pass over a kernel's finished output.
class EpiloguePasses {
 public:
  /// The steps from number `first` on, over the plan's first output. Their operands' layouts in
  /// the plan are made addressable.
  EpiloguePasses(Mapper mapper, const Problem& problem, Plan& plan, std::size_t first = 0);

  void run(const Arguments& arguments) const;

 private:
  /// Empty if there are no steps.
  MapPass map_;
  std::vector<int> operands_;
};

}  // namespace opweave
