#pragma once

#include <algorithm>

#include "kernels/cpu/norm/norm.hpp"
#include "kernels/cpu/norm/tiles.hpp"
#include "kernels/cpu/threads/parallel.hpp"

/// How a norm is cut up for threads and caches. norm.hpp defines lines, slabs and groups.
namespace opweave::kernels::norms {

/// The most elements in a tile: it stays in the first-level cache while its columns are summed.
inline constexpr std::int64_t kTileSize = 4096;

/// A job is consecutive slabs of one image that hold whole groups: as few slabs as possible, or
/// enough to fill a tile. Each worker thread takes jobs of its own or, if there are too few jobs
/// for that, a team of threads splits the positions of each job.
struct Schedule {
  explicit Schedule(const Norm& norm);

  /// The workspace has each worker's memory, and then room for f32 copies of the scale, the bias,
  /// the mean and the variance.
  std::int64_t bytes() const { return (workers * worker_bytes) + (4 * widened * sizeof(float)); }
  float* parameter_buffer(void* workspace, int which) const;
  /// A worker's totals, as [2][totals] doubles: the batch's means and variances in a forward pass,
  /// and the gradients of the scale and the bias in a backward one.
  double* totals_of(void* workspace, int worker) const;

  /// The slabs and lines in one job. An image's last job may have fewer.
  std::int64_t slabs;
  std::int64_t lines;
  std::int64_t jobs_per_image;
  std::int64_t jobs;
  std::int64_t tile_rows;
  int workers;
  int team = 1;
  /// The number of parameters, or 0 if there is no use for totals or for widened copies.
  std::int64_t totals;
  std::int64_t widened;
  std::int64_t worker_bytes;
};

/// Where a tile lies.
struct Place {
  std::int64_t offset;
  std::int64_t count;
  std::int64_t position;
  /// Which thread's share of the job it is in.
  std::int64_t share;
  /// Scratch memory for kTileSize floats.
  float* buffer;
};

/// What tiles are made from.
struct TileSources {
  Source x = {};
  Source grad = {};
  /// One for each position, or null.
  const float* scale = nullptr;
  const float* bias = nullptr;
};

/// One worker's memory, and its current job.
class Job {
 public:
  Job(const Norm& norm, const Schedule& schedule, void* workspace, int worker);

  void move_to(std::int64_t index);

  /// Calls `visit(first line, end line, index of the statistics)` for each group.
  template <class Visit>
  void for_each_group(const Visit& visit) const {
    std::int64_t statistic = first_statistic_;
    for (std::int64_t line = 0; line < channels_; line += norm_.group) {
      visit(line, line + norm_.group, statistic++);
    }
  }

  /// Calls `visit(tile, place)`, from all of the team's threads.
  template <class Visit>
  void for_each_tile(const TileSources& from, const Visit& visit) const {
    if (schedule_.team == 1) return visit_share(from, 0, 0, norm_.length, visit);
    const std::int64_t size = (norm_.length + schedule_.team - 1) / schedule_.team;
    parallel_for(schedule_.team, schedule_.team, [&](std::int64_t share, std::int64_t end, int) {
      for (; share < end; ++share) {
        visit_share(from, share, share * size, std::min(norm_.length, (share + 1) * size), visit);
      }
    });
  }

  /// Each line's sums about the pivots in `terms`.
  Sums sum(const TileSources& from) const;

  std::int64_t channel_of(std::int64_t line) const { return first_channel_ + line; }
  /// Where a line's first element lies.
  std::int64_t offset_of(std::int64_t line) const;

  double* totals;
  Terms terms;

 private:
  Sums sums_of(std::int64_t share) const;

  template <class Visit>
  void visit_share(const TileSources& from, std::int64_t share, std::int64_t begin,
                   std::int64_t end, const Visit& visit) const {
    alignas(64) float buffers[2][kTileSize];
    const auto visit_tile = [&](std::int64_t slab, std::int64_t line, std::int64_t row,
                                std::int64_t column) {
      const std::int64_t rows = std::min(schedule_.tile_rows, end - row);
      const std::int64_t width = std::min(kTileSize, norm_.inner - column);
      const std::int64_t offset = (((slab * norm_.length) + row) * norm_.inner) + column;
      visit(Tile{rows, width, line + column, from.x.floats(offset, rows * width, buffers[0]),
                 from.grad.floats(offset, rows * width, buffers[1]),
                 from.scale != nullptr ? from.scale + row : nullptr,
                 from.bias != nullptr ? from.bias + row : nullptr},
            Place{offset, rows * width, row, share, buffers[0]});
    };
    for (std::int64_t repeat = 0; repeat < norm_.repeats; ++repeat) {
      std::int64_t slab = (repeat * norm_.images * norm_.slabs) + first_slab_;
      for (std::int64_t line = 0; line < channels_; line += norm_.inner, ++slab) {
        for (std::int64_t row = begin; row < end; row += schedule_.tile_rows) {
          for (std::int64_t column = 0; column < norm_.inner; column += kTileSize) {
            visit_tile(slab, line, row, column);
          }
        }
      }
    }
  }

  const Norm& norm_;
  const Schedule& schedule_;
  double* sums_;
  std::int64_t first_slab_ = 0;
  std::int64_t first_channel_ = 0;
  std::int64_t first_statistic_ = 0;
  std::int64_t channels_ = 0;
};

/// Calls `visit(job)` for each job. Which worker gets which depends on the schedule alone.
template <class Visit>
void for_each_job(const Norm& norm, const Schedule& schedule, void* workspace, const Visit& visit) {
  const int workers = schedule.workers;
  parallel_for(workers, workers, [&](std::int64_t worker, std::int64_t end, int) {
    for (; worker < end; ++worker) {
      Job job(norm, schedule, workspace, static_cast<int>(worker));
      const std::int64_t last = schedule.jobs * (worker + 1) / workers;
      for (std::int64_t index = schedule.jobs * worker / workers; index < last; ++index) {
        job.move_to(index);
        visit(job);
      }
    }
  });
}

}  // namespace opweave::kernels::norms
