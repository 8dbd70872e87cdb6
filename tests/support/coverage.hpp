#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "plan/route.hpp"

namespace opweave::testing {

/// Which kernels and variants the cells of the conformance matrix have run in this process.
class Coverage {
 public:
  /// A kernel or variant that never ran.
  struct Gap {
    std::string name;
    /// It declined a cell for lack of an instruction, which a kernel says with the words "on this
    /// processor".
    bool needs_another_processor = false;
  };

  void note_run(const Problem& problem, const Route& route);
  void note_declined(const OpDef& op, const std::string& candidate, const std::string& error);

  /// Of the variants that some cell was offered, and of all registered kernels of the device.
  std::vector<Gap> gaps(DeviceType device) const;

 private:
  /// An operator's name and a candidate's.
  using Name = std::pair<std::string, std::string>;

  std::set<Name> ran_;
  std::set<const Kernel*> kernels_that_ran_;
  /// With whether the processor was ever the reason.
  std::map<Name, bool> declined_;
};

Coverage& coverage();

}  // namespace opweave::testing
