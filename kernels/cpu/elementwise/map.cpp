#include "kernels/cpu/elementwise/map.hpp"

#include "kernels/cpu/movement/move.hpp"

namespace opweave::kernels {
namespace {

/// A copy of this size would only push everything else out of the caches.
constexpr std::int64_t kHugeBytes = 32 << 20;

}  // namespace

Map::Map(const Tape& tape, std::vector<LoopNest> nests, int threads)
    : Map(Interpreter(tape), std::move(nests), threads) {
  const Tape::Operand& to = tape.operands[0];
  if (tape.is_copy() && to.element == tape.operands[1].element && !to.accumulate)
    moved_size_ = size_of(to.element);
}

Map::Map(Interpreter interpreter, std::vector<LoopNest> nests, int threads)
    : interpreter_(std::move(interpreter)), nests_(std::move(nests)), threads_(threads) {
  if (nests_.size() != 1) return;
  const LoopNest& nest = nests_[0];
  if (nest.tiles != 1 || nest.rows.size != 1 || nest.offsets != Steps{}) return;
  only_call_ = interpreter_.only_function(nest.columns.strides);
  length_ = nest.columns.size;
}

[[gnu::hot]] void Map::run(const Pointers& data, const Scalars& scalars) const {
  if (only_call_ != nullptr)
    return only_call_(reinterpret_cast<void* const*>(data.data()), length_, scalars);
  for (const LoopNest& nest : nests_) {
    const Steps& down = nest.rows.strides;
    const Steps& across = nest.columns.strides;
    for_each_tile(nest, data, interpreter_.operands(), threads_,
                  [&](Pointers& corner, std::int64_t rows, std::int64_t columns) {
                    if (moved_size_ == 0)
                      return interpreter_.run(corner, down, across, rows, columns, scalars);
                    move_tile(moved_size_, rows, columns, {corner[1], down[1], across[1]},
                              {corner[0], down[0], across[0]},
                              nest.elements * moved_size_ >= kHugeBytes);
                  });
  }
}

}  // namespace opweave::kernels
