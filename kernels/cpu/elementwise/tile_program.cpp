#include "kernels/cpu/elementwise/tile_program.hpp"

namespace opweave::kernels {
namespace {

/// Joins the loops that step as one, and puts at least `least` loops in the list.
std::vector<Loop> joined_to_at_least(std::span<const Loop> loops, std::size_t least) {
  std::vector<Loop> result = joined(loops);
  while (result.size() < least) result.insert(result.begin(), Loop{});
  return result;
}

}  // namespace

TileProgram::TileProgram(const Tape& tape, int head, std::vector<Loop> loops)
    : interpreter_(tape), head_(head) {
  if (loops.empty()) loops.emplace_back();
  by_rows_ = joined_to_at_least(std::span(loops).first(loops.size() - 1), 1);
  by_rows_.push_back(loops.back());
  flat_ = joined_to_at_least(loops, 2);
  for (std::vector<Loop>* list : {&by_rows_, &flat_})
    list->back().strides[0] = list->back().strides[head] = sizeof(float);
}

void TileProgram::run_rectangle(std::span<const Loop> loops, const Pointers& operands,
                                float* values, std::int64_t stride, std::int64_t row,
                                std::int64_t rows, std::int64_t column,
                                std::int64_t columns) const {
  const int count = interpreter_.operands();
  const Steps& across = loops.back().strides;
  const std::span<const Loop> outer = loops.first(loops.size() - 1);
  Steps down = outer.back().strides;
  down[0] = down[head_] = stride * std::int64_t{sizeof(float)};
  bool rows_are_adjacent = true;
  for (int i = 0; i < count; ++i)
    rows_are_adjacent = rows_are_adjacent && down[i] == columns * across[i];

  // The operands have one stride from row to row only until the innermost of the rows' loops ends.
  while (rows > 0) {
    Pointers corner;
    for (int i = 1; i < count; ++i) corner[i] = operands[i] + (column * across[i]);
    std::int64_t height = rows;
    std::int64_t rest = row;
    for (auto loop = outer.rbegin(); loop != outer.rend(); ++loop) {
      const bool is_outermost = loop + 1 == outer.rend();
      const std::int64_t position = is_outermost ? rest : rest % loop->size;
      if (!is_outermost) rest /= loop->size;
      if (loop == outer.rbegin()) height = std::min(rows, loop->size - position);
      for (int i = 1; i < count; ++i) corner[i] += position * loop->strides[i];
    }
    corner[0] = corner[head_] = reinterpret_cast<std::byte*>(values);
    interpreter_.run(corner, down, across, rows_are_adjacent ? 1 : height,
                     rows_are_adjacent ? height * columns : columns, {});
    values += height * stride;
    row += height;
    rows -= height;
  }
}

void TileProgram::run(const Pointers& operands, float* values, std::int64_t stride,
                      std::int64_t row, std::int64_t rows, std::int64_t column,
                      std::int64_t columns) const {
  if (column + columns <= by_rows_.back().size)
    return run_rectangle(by_rows_, operands, values, stride, row, rows, column, columns);
  const std::int64_t width = flat_.back().size;
  const std::int64_t first = (row * by_rows_.back().size) + column;
  for (std::int64_t done = 0; done < columns;) {
    const std::int64_t start = (first + done) % width;
    const std::int64_t length = std::min(width - start, columns - done);
    const std::int64_t height = length == width ? (columns - done) / width : 1;
    run_rectangle(flat_, operands, values + done, width, (first + done) / width, height, start,
                  length);
    done += height * length;
  }
}

}  // namespace opweave::kernels
