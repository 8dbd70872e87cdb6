#pragma once

#include <vector>

#include "opweave/descriptor.hpp"

namespace opweave::graph {

/// Which bytes of an arena are taken at which steps. Neighbouring ranges merge, so that thousands
/// of buffers that are alive together cost no more than a few.
class Occupancy {
 public:
  explicit Occupancy(int steps) : steps_(steps), spanning_(2 * steps_), starting_(2 * steps_) {}

  /// Marks `bytes` as taken from step `first` to step `last`, inclusive.
  void take(int first, int last, ByteRange bytes);
  /// The ranges that are taken at any step from `first` to `last`, sorted by `begin`. They may
  /// overlap.
  std::vector<ByteRange> taken(int first, int last) const;

 private:
  /// Sorted and disjoint.
  using Ranges = std::vector<ByteRange>;

  std::size_t steps_;
  /// Two segment trees over the steps, in which node `n` is the parent of `2n` and `2n + 1`. A node
  /// of `spanning_` has buffers that are alive at all of its steps, and a node of `starting_` has
  /// those whose lifetime starts at one of them.
  std::vector<Ranges> spanning_;
  std::vector<Ranges> starting_;
};

}  // namespace opweave::graph
