// Functions exist only for contiguous rows in three domains, which keeps the compiled code small.
// A row of another type or stride passes through a buffer on the stack, in pieces that fit in L1
// with all the other operands' pieces.

#include "kernels/cpu/elementwise/map.hpp"

#include "kernels/cpu/movement/move.hpp"

namespace opweave::kernels {
namespace {

constexpr std::int64_t kStrip = 256;
constexpr std::int64_t kHugeBytes = 32 << 20;

}  // namespace

Map::Map(RowFunction function, Domain domain, std::span<const Operand> operands, int outputs,
         std::vector<LoopNest> nests, int threads)
    : function_(function),
      operands_(static_cast<int>(operands.size())),
      outputs_(outputs),
      nests_(std::move(nests)),
      threads_(threads) {
  for (int i = 0; i < operands_; ++i) {
    const auto [element, accumulate] = operands[i];
    access_[i] = {row_loader(element, domain), row_storer(element, domain, accumulate)};
    // A copy's one step is its store, which also takes a misaligned input.
    const bool direct =
        element == element_of(domain) && !accumulate && (function != nullptr || i == 1);
    if (direct) access_[i].direct_stride = size_of(element);
  }
  if (function == nullptr && operands[0].element == operands[1].element &&
      !operands[0].accumulate) {
    moved_size_ = size_of(operands[0].element);
  }
}

void Map::then(RowFunction function, int operand) { later_.emplace_back(function, operand); }

void Map::run_row(const Pointers& row, const Steps& strides, std::int64_t count,
                  const Scalars& scalars) const {
  const auto is_direct = [&](int i) {
    return strides[i] > 0 && strides[i] == access_[i].direct_stride;
  };
  std::array<void*, kMaxOperands> values;
  bool all_direct = later_.empty();
  for (int i = 0; i < operands_; ++i) {
    values[i] = row[i];
    all_direct = all_direct && is_direct(i);
  }
  if (all_direct) return function_(values.data(), count, scalars);

  alignas(64) std::array<std::array<double, kStrip>, kMaxOperands> buffers;
  for (std::int64_t at = 0; at < count; at += kStrip) {
    const std::int64_t size = std::min(kStrip, count - at);
    for (int i = 0; i < operands_; ++i) {
      std::byte* const start = row[i] + (at * strides[i]);
      values[i] = is_direct(i) ? static_cast<void*>(start) : buffers[i].data();
      const bool still_loaded = at > 0 && strides[i] == 0;
      if (i >= outputs_ && !is_direct(i) && !still_loaded) {
        access_[i].load(start, strides[i], size, values[i]);
      }
    }
    // Only a chain's last step may write the output, which may be a later step's operand.
    void* const output = values[0];
    if (!later_.empty()) values[0] = buffers[0].data();
    if (function_ != nullptr) function_(values.data(), size, scalars);
    for (const auto& step : later_) {
      void* const rows[] = {&step == &later_.back() ? output : values[0], values[0],
                            step.second >= 0 ? values[step.second] : nullptr};
      step.first(rows, size, scalars);
    }
    values[0] = output;
    for (int i = 0; i < outputs_; ++i) {
      if (is_direct(i)) continue;
      access_[i].store(values[function_ != nullptr ? i : 1], size, row[i] + (at * strides[i]),
                       strides[i]);
    }
  }
}

void Map::run(const Pointers& data, const Scalars& scalars) const {
  for (const LoopNest& nest : nests_) {
    const Steps& down = nest.rows.strides;
    const Steps& across = nest.columns.strides;
    for_each_tile(nest, data, operands_, threads_,
                  [&](Pointers& corner, std::int64_t rows, std::int64_t columns) {
                    if (moved_size_ != 0) {
                      return move_tile(moved_size_, rows, columns, {corner[1], down[1], across[1]},
                                       {corner[0], down[0], across[0]},
                                       nest.elements * moved_size_ >= kHugeBytes);
                    }
                    for (std::int64_t row = 0; row < rows; ++row) {
                      run_row(corner, across, columns, scalars);
                      for (int i = 0; i < operands_; ++i) corner[i] += down[i];
                    }
                  });
  }
}

}  // namespace opweave::kernels
