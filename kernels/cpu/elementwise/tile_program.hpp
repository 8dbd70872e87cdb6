#pragma once

#include <vector>

#include "kernels/cpu/elementwise/interpreter.hpp"

namespace opweave::kernels {

/// Steps of an epilogue that a kernel applies to each tile of its result, in place, while the tile
/// is still in cache. The result is seen as a matrix of floats.
class TileProgram {
 public:
  /// The tape's operand 0 is the tile. So is operand `head`, unless that is 0 too. `loops` go over
  /// the result, with the outermost first and the columns last, and have the other operands'
  /// strides.
  TileProgram(const Tape& tape, int head, std::vector<Loop> loops);

  /// `values` holds that rectangle of the result, in rows that are `stride` floats apart. A single
  /// row may go on past the last column, into the rows that follow.
  void run(const Pointers& operands, float* values, std::int64_t stride, std::int64_t row,
           std::int64_t rows, std::int64_t column, std::int64_t columns) const;

 private:
  void run_rectangle(std::span<const Loop> loops, const Pointers& operands, float* values,
                     std::int64_t stride, std::int64_t row, std::int64_t rows, std::int64_t column,
                     std::int64_t columns) const;

  Interpreter interpreter_;
  int head_;
  /// With the rows' loops joined where they can be, and with all loops joined.
  std::vector<Loop> by_rows_;
  std::vector<Loop> flat_;
};

/// A TileProgram with its operands' addresses in one call. It may be empty.
struct BoundTileProgram {
  explicit operator bool() const { return program != nullptr; }

  void apply(float* values, std::int64_t stride, std::int64_t row, std::int64_t rows,
             std::int64_t column, std::int64_t columns) const {
    if (program != nullptr) program->run(operands, values, stride, row, rows, column, columns);
  }

  const TileProgram* program = nullptr;
  Pointers operands = {};
};

}  // namespace opweave::kernels
