#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "kernels/common/recurrent.hpp"
#include "kernels/cpu/threads/parallel.hpp"

/// How threads divide the work of a recurrent layer, in the forward and in the backward pass.
namespace opweave::kernels {

/// One thread's part of a layer: all gates of a range of units, for a range of sequences (rows) in
/// one direction. It stays with one thread from the first step to the last, and so do its weights.
struct Share {
  std::int64_t rows() const { return end_row - first_row; }
  std::int64_t units() const { return end_unit - first_unit; }

  /// The share's index among those that run side by side, which is less than the team's size.
  int number;
  std::int64_t direction;
  std::int64_t first_row;
  std::int64_t end_row;
  std::int64_t first_unit;
  std::int64_t end_unit;
};

/// A GEMM of gathered rows by the columns of packed weights that belong to a share's units, for
/// each of several gates. Element `k` of a row is `row[offsets[k]]`.
struct ShareGemm {
  std::span<const float* const> rows;
  std::span<const std::int32_t> offsets;
  /// At the first gate's unit 0.
  const float* weights;
  /// From a panel of the weights to the next, in rows of the panel.
  std::int64_t panel_depth;
  /// At the first gate's unit 0. May be null.
  const float* bias;
  /// [row][gate][unit of the share], in the team's strides.
  float* result;
  std::int64_t gates;
};

/// Cuts a layer into shares, and runs them on threads that synchronize at a spinning barrier.
class RecurrentTeam {
 public:
  /// Without `may_wait`, no thread waits for another, and so the units are not split.
  RecurrentTeam(const RecurrentLayers& layers, int threads, bool may_wait);

  /// The number of shares that run side by side.
  int size() const { return static_cast<int>(direction_parts_ * row_parts_ * unit_parts_); }
  std::int64_t most_rows() const { return (layers_.batch + row_parts_ - 1) / row_parts_; }
  /// The floats between the gates of a row of a ShareGemm's result, and between its rows.
  std::int64_t gate_stride() const { return gate_stride_; }
  std::int64_t row_stride() const { return layers_.gates * gate_stride_; }
  /// The units, padded to whole panels.
  std::int64_t padded_units() const { return (layers_.units + width_ - 1) / width_ * width_; }
  std::int64_t panel_width() const { return width_; }

  /// `from_the_end` takes the panels in the opposite order. Alternating it between steps starts
  /// each with the weights that the last one left in cache, even if not all of them fit. It does
  /// not change the result.
  void multiply(const ShareGemm& gemm, const Share& share, bool from_the_end) const;

  /// One thread's part in `run`.
  class Member {
   public:
    /// Calls `body(share)` for the thread's share, or for several if OpenMP gave too few threads.
    template <class Body>
    void each(const Body& body) const {
      for (const Share& share : shares_) body(share);
    }
    /// Waits until the threads that have the other units get here too. It does nothing if the units
    /// are not split.
    void barrier();

   private:
    friend class RecurrentTeam;
    Member(const RecurrentTeam& team, std::atomic<std::int64_t>& arrivals)
        : team_(team), arrivals_(arrivals) {}

    const RecurrentTeam& team_;
    std::atomic<std::int64_t>& arrivals_;
    std::int64_t expected_ = 0;
    std::span<const Share> shares_;
  };

  /// Calls `body(member)` on each thread: once, or once for each direction. All threads must call
  /// `barrier` equally often.
  template <class Body>
  void run(const Body& body) const {
    struct alignas(128) {
      std::atomic<std::int64_t> count{0};
    } arrivals;
    const int threads = unit_parts_ > 1 ? assured_threads(uncrowded_threads(size())) : size();
    parallel_for(size(), threads, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
      Member member(*this, arrivals.count);
      for (std::int64_t first = 0; first < std::ssize(shares_); first += size()) {
        member.shares_ = std::span(shares_).subspan(first + begin, end - begin);
        body(member);
      }
    });
  }

 private:
  void divide(int threads, bool may_wait);

  RecurrentLayers layers_;
  std::int64_t width_;
  /// Shares are cut at multiples of this many units.
  std::int64_t grain_;
  std::int64_t direction_parts_ = 1;
  std::int64_t row_parts_ = 1;
  std::int64_t unit_parts_ = 1;
  std::int64_t gate_stride_ = 0;
  std::vector<Share> shares_;
};

/// Lays out the buffers of a workspace, each in cache lines of its own.
class WorkspaceLayout {
 public:
  /// Gives the offset in bytes of `count` items. Throws if the whole becomes too large.
  template <class T = float>
  std::int64_t add(std::int64_t count) {
    return add_bytes(count, sizeof(T));
  }
  std::int64_t add_bytes(std::int64_t count, std::int64_t size);
  std::int64_t size() const { return size_; }

 private:
  std::int64_t size_ = 0;
};

template <class T = float>
T* buffer_at(void* workspace, std::int64_t offset) {
  return reinterpret_cast<T*>(static_cast<std::byte*>(workspace) + offset);
}

/// `from` may be null for zeros, or `to` itself.
void copy_or_zero(const float* from, std::int64_t count, float* to);

/// These apply `reset_state`, `forward_step`, `backward_step` and
/// `backward_through_reset` of kernels/common/recurrent_cells.inc to `count` units.
void reset_units(const RecurrentLayers& layers, const CellStep& step, std::int64_t count);
void forward_units(const RecurrentLayers& layers, const CellStep& step, std::int64_t count);
void backward_units(const RecurrentLayers& layers, const CellGradientStep& step,
                    std::int64_t count);
void backward_units_through_reset(const RecurrentLayers& layers, const CellGradientStep& step,
                                  std::int64_t count);

}  // namespace opweave::kernels
