#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/elementwise/interpreter.hpp"
#include "kernels/cpu/elementwise/loop_nest.hpp"

namespace opweave::kernels {

/// An elementwise pass over whole operands, whose tiles the threads share. It runs on the outputs
/// and then the inputs. An output may be exactly an input.
class Map {
 public:
  Map(const Tape& tape, std::vector<LoopNest> nests, int threads);
  Map(Interpreter interpreter, std::vector<LoopNest> nests, int threads);

  void run(const Pointers& data, const Scalars& scalars = {}) const;

 private:
  Interpreter interpreter_;
  /// The element size if the map only moves bytes, otherwise 0.
  std::int64_t moved_size_ = 0;
  /// If the whole map is one call on one row, as most small ones are: that function and length.
  RowFunction only_call_ = nullptr;
  std::int64_t length_ = 0;
  std::vector<LoopNest> nests_;
  int threads_;
};

}  // namespace opweave::kernels
