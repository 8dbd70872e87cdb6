#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "kernels/common/recurrent.hpp"
#include "kernels/cpu/threads/parallel.hpp"

/// How threads share the steps of a recurrent layer, in either sense.
namespace opweave::kernels {

/// All gates of some units, for some sequences in one direction. It stays with one thread from the
/// first step to the last, and so do its weights.
struct Share {
  std::int64_t rows() const { return end_row - first_row; }
  std::int64_t units() const { return end_unit - first_unit; }

  /// Below the team's size.
  int number;
  std::int64_t direction;
  std::int64_t first_row;
  std::int64_t end_row;
  std::int64_t first_unit;
  std::int64_t end_unit;
};

/// Gathered rows times the columns of packed weights that belong to a share's units, for each of
/// several gates. Element `k` of a row is `row[offsets[k]]`.
struct ShareProduct {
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

class RecurrentTeam {
 public:
  RecurrentTeam(const RecurrentLayers& layers, int threads);

  /// The number of shares that run side by side.
  int size() const { return static_cast<int>(direction_parts_ * row_parts_ * unit_parts_); }
  std::int64_t most_rows() const { return (layers_.batch + row_parts_ - 1) / row_parts_; }
  /// Between the gates of a row of a ShareProduct's result, and between its rows.
  std::int64_t gate_stride() const { return gate_stride_; }
  std::int64_t row_stride() const { return layers_.gates * gate_stride_; }
  /// The units, padded to whole panels.
  std::int64_t padded_units() const { return (layers_.units + width_ - 1) / width_ * width_; }
  std::int64_t panel_width() const { return width_; }

  /// `from_the_end` takes the weights in the opposite order, which finds in the cache what the last
  /// pass left there, also if not all of them fit. It does not change the result.
  void multiply(const ShareProduct& product, const Share& share, bool from_the_end) const;

  /// One thread's part in `run`.
  class Member {
   public:
    /// Calls `body(share)` for the thread's share, or for several if OpenMP gave too few threads.
    template <class Body>
    void each(const Body& body) const {
      for (const Share& share : shares_) body(share);
    }
    /// Waits until the shares of the other units have come as far.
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

  /// Calls `body(member)` on each thread: once, or once for each direction. All must `barrier`
  /// equally often.
  template <class Body>
  void run(const Body& body) const {
    struct alignas(128) {
      std::atomic<std::int64_t> count{0};
    } arrivals;
    parallel_for(size(), size(), [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
      Member member(*this, arrivals.count);
      for (std::int64_t first = 0; first < std::ssize(shares_); first += size()) {
        member.shares_ = std::span(shares_).subspan(first + begin, end - begin);
        body(member);
      }
    });
  }

 private:
  void divide(int threads);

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

/// Hands out the pieces of a workspace, each in cache lines of its own.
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
T* piece_at(void* workspace, std::int64_t offset) {
  return reinterpret_cast<T*>(static_cast<std::byte*>(workspace) + offset);
}

/// `from` may be null for zeros, or `to` itself.
void copy_or_zero(const float* from, std::int64_t count, float* to);

void reset_units(const RecurrentLayers& layers, const CellStep& step, std::int64_t count);
void advance_units(const RecurrentLayers& layers, const CellStep& step, std::int64_t count);
void retreat_units(const RecurrentLayers& layers, const CellGradientStep& step, std::int64_t count);
void retreat_units_through_reset(const RecurrentLayers& layers, const CellGradientStep& step,
                                 std::int64_t count);

}  // namespace opweave::kernels
