#pragma once

#include <vector>

#include "opweave/descriptor.hpp"

namespace opweave::graph {

/// Which bytes of an arena are taken at which steps. Neighbouring ranges merge, so that thousands
/// of buffers that are alive together cost no more than a few.
class Occupancy {
 public:
  explicit Occupancy(int steps) : steps_(steps), spanning_(2 * steps_), starting_(2 * steps_) {}

  /// From step `first` to step `last`.
  void take(int first, int last, ByteRange bytes);
  /// All that is taken at any of those steps, by rising `begin`. The ranges may overlap.
  std::vector<ByteRange> taken(int first, int last) const;

 private:
  /// Sorted and apart.
  using Ranges = std::vector<ByteRange>;

  std::size_t steps_;
  /// Two segment trees over the steps, with node `n` above `2n` and `2n + 1`. A node has the
  /// buffers that are alive at all of its steps, and those that start at one of them.
  std::vector<Ranges> spanning_;
  std::vector<Ranges> starting_;
};

}  // namespace opweave::graph
