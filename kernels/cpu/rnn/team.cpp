// Directions and sequences are independent, so threads split those first, as long as each thread
// can afford to read all of a direction's recurrent weights in every step. Otherwise they split the
// units, so that each keeps its part of the weights in its own cache, and wait at a barrier after
// every step.

#include "kernels/cpu/rnn/team.hpp"

#include <cstring>
#include <stdexcept>
#include <thread>

#include "kernels/cpu/gemm/microkernel.hpp"
#include "kernels/cpu/gemm/tiling.hpp"
#include "kernels/cpu/simd/isa.hpp"

namespace opweave::kernels {
namespace {

/// Floats of weights that can count on staying in L2 from step to step.
std::int64_t resident_weights() { return l2_floats() * 9 / 16; }
/// With fewer rows, L2 cannot feed a GEMM as fast as it could go.
constexpr std::int64_t kBusyRows = 3;
/// A share needs this many multiply-adds in each step to outweigh the cost of a barrier.
constexpr std::int64_t kBarrierCost = 48 << 10;
/// The most floats of a panel that one pass over the rows uses. A deeper panel takes several
/// passes.
constexpr std::int64_t kLongestPass = 64 << 10;
/// After this many spins a waiting thread yields, since the thread that it waits for may have no
/// core.
constexpr int kMostSpins = 512;

void pause_briefly() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

}  // namespace

RecurrentTeam::RecurrentTeam(const RecurrentLayers& layers, int threads, bool may_wait)
    : layers_(layers), width_(panel_shape().width), grain_(std::max(width_ / 2, kFloatsInLine)) {
  divide(threads, may_wait);
  const std::int64_t grains = ceil_div(layers.units, grain_);
  gate_stride_ = ceil_div(grains, unit_parts_) * grain_;
  const auto row_at = [&](std::int64_t part) { return layers.batch * part / row_parts_; };
  const auto unit_at = [&](std::int64_t part) {
    return std::min(grains * part / unit_parts_ * grain_, layers.units);
  };
  for (std::int64_t direction = 0; direction < layers.directions; ++direction) {
    for (std::int64_t r = 0; r < row_parts_; ++r) {
      for (std::int64_t u = 0; u < unit_parts_; ++u) {
        shares_.push_back({static_cast<int>(shares_.size() % size()), direction, row_at(r),
                           row_at(r + 1), unit_at(u), unit_at(u + 1)});
      }
    }
  }
}

void RecurrentTeam::divide(int threads, bool may_wait) {
  const RecurrentLayers& r = layers_;
  const std::int64_t weights = r.gates * r.units * r.units;
  const auto within = [](double count, std::int64_t most) {
    return static_cast<std::int64_t>(std::clamp(count, 1.0, static_cast<double>(most)));
  };
  const double step =
      (static_cast<double>(weights) * static_cast<double>(std::max(r.batch, kBusyRows))) +
      (static_cast<double>(r.gates * r.units * r.input_size) * static_cast<double>(r.batch));
  const double all = step * static_cast<double>(r.steps * r.directions) / kFloatsInLine;
  std::int64_t left = within(all / kElementsPerThread, threads);

  // With this many rows, a GEMM is as fast from L3 as from L2.
  const std::int64_t streaming_rows = panel_shape().lanes * 3 / 2;
  const std::int64_t least_rows = weights <= resident_weights() ? kBusyRows : streaming_rows;
  if (r.directions == 2 && left % 2 == 0 &&
      (weights <= resident_weights() || r.batch >= streaming_rows)) {
    direction_parts_ = 2;
    left /= 2;
  }
  row_parts_ = std::clamp<std::int64_t>(r.batch / least_rows, 1, left);
  while (left % row_parts_ != 0) --row_parts_;
  unit_parts_ = within(step / static_cast<double>(row_parts_ * kBarrierCost),
                       may_wait ? std::min(left / row_parts_, ceil_div(r.units, grain_)) : 1);
  row_parts_ = std::min(left / unit_parts_, r.batch);
}

void RecurrentTeam::multiply(const ShareGemm& gemm, const Share& share, bool from_the_end) const {
  if (gemm.rows.empty()) return;
  const std::int64_t first_panel = share.first_unit / width_;
  const std::int64_t panels = ceil_div(share.end_unit, width_) - first_panel;
  const std::int64_t count = gemm.gates * panels;
  const std::int64_t depth = std::ssize(gemm.offsets);
  const std::int64_t pass = ceil_div(depth, ceil_div(depth, kLongestPass / width_));
  struct Strip {
    std::int64_t gate, unit, columns;
    const float* weights;
  };
  const auto strip = [&](std::int64_t turn) {
    const std::int64_t number = from_the_end ? count - 1 - turn : turn;
    const std::int64_t gate = number / panels;
    const std::int64_t start = (first_panel + (number % panels)) * width_;
    const std::int64_t unit = std::max(start, share.first_unit);
    return Strip{
        gate, unit, std::min(start + width_, share.end_unit) - unit,
        gemm.weights + (((gate * padded_units()) + start) * gemm.panel_depth) + (unit - start)};
  };

  const auto rows = std::ssize(gemm.rows);
  const auto tile_at = [&](std::int64_t turn, std::int64_t k) {
    const auto [gate, unit, columns, weights] = strip(turn);
    float* const result = gemm.result + (gate * gate_stride_) + (unit - share.first_unit);
    GemmTile p = {};
    p.indirection = gemm.rows.data();
    p.rows = rows;
    p.segments = 1;
    p.offsets = gemm.offsets.data() + k;
    p.depth = std::min(pass, depth - k);
    p.panel = p.upcoming = weights + (k * width_);
    p.columns = columns;
    p.epilogue = k == 0 ? RegisterEpilogue{result, row_stride(),
                                           moved(gemm.bias, (gate * layers_.units) + unit)}
                        : RegisterEpilogue{result, row_stride(), nullptr, result, row_stride()};
    // A single register tile reads the weights once and in order, which the hardware prefetcher
    // handles.
    if (rows > kTileHeight) {
      p.upcoming = k + pass < depth ? p.panel + (pass * width_) : strip((turn + 1) % count).weights;
      p.upcoming_size = pass * width_;
    }
    return p;
  };
  std::int64_t turn = 0;
  for (; rows <= kTileHeight && turn + 1 < count; turn += 2) {
    for (std::int64_t k = 0; k < depth; k += pass)
      multiply_two(tile_at(turn, k), tile_at(turn + 1, k));
  }
  for (; turn < count; ++turn) {
    for (std::int64_t k = 0; k < depth; k += pass) kernels::multiply(tile_at(turn, k));
  }
}

void RecurrentTeam::Member::barrier() {
  if (team_.unit_parts_ == 1) return;
  expected_ += team_.size();
  arrivals_.fetch_add(std::ssize(shares_), std::memory_order_release);
  for (std::int64_t spins = 0; arrivals_.load(std::memory_order_acquire) < expected_; ++spins)
    spins < kMostSpins ? pause_briefly() : std::this_thread::yield();
}

std::int64_t WorkspaceLayout::add_bytes(std::int64_t count, std::int64_t size) {
  constexpr std::int64_t kLine = 64;
  constexpr std::int64_t kLargest = std::int64_t{1} << 60;
  if (size > 0 && count > (kLargest - size_) / size)
    throw std::length_error("its workspace would be too large");
  const std::int64_t offset = size_;
  size_ += ceil_div(count * size, kLine) * kLine;
  return offset;
}

void copy_or_zero(const float* from, std::int64_t count, float* to) {
  if (from == nullptr) {
    std::fill_n(to, count, 0.0F);
  } else {
    std::memmove(to, from, count * sizeof(float));
  }
}

}  // namespace opweave::kernels
