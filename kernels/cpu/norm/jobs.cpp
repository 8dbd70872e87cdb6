// A worker's memory is its totals, then Sums for each of its team, then Terms. Workers lie whole
// cache lines apart.

#include "kernels/cpu/norm/jobs.hpp"

#include <cstring>
#include <numeric>
#include "kernels/cpu/simd/isa.hpp"

namespace opweave::kernels::norms {
namespace {

constexpr std::int64_t kSums = sizeof(Sums) / sizeof(double*);
constexpr std::int64_t kTerms = sizeof(Terms) / sizeof(float*);

}  // namespace

Schedule::Schedule(const Norm& norm)
    : slabs(norm.group / std::gcd(norm.group, norm.inner)),
      tile_rows(std::max<std::int64_t>(kTileSize / norm.inner, 1)),
      totals(norm.has_totals ? norm.parameter_count() : 0),
      widened(norm.has_half_parameters ? norm.parameter_count() : 0) {
  // Short lines are batched, since in a job of just one, each of the three steps would stall on the
  // one before.
  const std::int64_t least = slabs * norm.repeats * norm.length * norm.inner;
  if (least > 0 && least < kTileSize) slabs *= kTileSize / least;
  slabs = std::max<std::int64_t>(std::min(slabs, norm.slabs), 1);
  lines = slabs * norm.inner;
  jobs_per_image = (norm.slabs + slabs - 1) / slabs;
  jobs = norm.images * jobs_per_image;
  workers = static_cast<int>(std::clamp<std::int64_t>(jobs, 1, norm.threads));

  // A team has two barriers in each job, so it is used only if it saves a fifth of the time.
  const int sharing = threads_for(norm.repeats * norm.length * lines, norm.threads);
  const std::int64_t rounds = (jobs + workers - 1) / workers;
  if (5 * jobs < 4 * rounds * sharing) {
    team = sharing;
    workers = 1;
  }
  const std::int64_t doubles = (2 * totals) + (team * kSums * lines);
  worker_bytes = (doubles * sizeof(double)) + (kTerms * lines * sizeof(float));
  worker_bytes = (worker_bytes + (2 * kCacheLine) - 1) / kCacheLine * kCacheLine;
}

double* Schedule::totals_of(void* workspace, int worker) const {
  return reinterpret_cast<double*>(static_cast<std::byte*>(workspace) + (worker * worker_bytes));
}

float* Schedule::parameter_buffer(void* workspace, int which) const {
  return reinterpret_cast<float*>(totals_of(workspace, workers)) + (which * widened);
}

Job::Job(const Norm& norm, const Schedule& schedule, void* workspace, int worker)
    : totals(schedule.totals_of(workspace, worker)),
      norm_(norm),
      schedule_(schedule),
      sums_(totals + (2 * schedule.totals)) {
  std::memset(totals, 0, schedule.worker_bytes);
  auto* const first = reinterpret_cast<float*>(sums_of(schedule.team).deviations);
  const auto term = [&](int i) { return first + (i * schedule.lines); };
  terms = {term(0), term(1), term(2), term(3), term(4), term(5)};
}

void Job::move_to(std::int64_t index) {
  const std::int64_t image = index / schedule_.jobs_per_image;
  const std::int64_t within = index % schedule_.jobs_per_image;
  first_slab_ = (image * norm_.slabs) + (within * schedule_.slabs);
  first_channel_ = within * schedule_.lines;
  first_statistic_ = ((image * norm_.channels) + first_channel_) / norm_.group;
  channels_ = std::min(schedule_.lines, norm_.channels - first_channel_);
}

std::int64_t Job::offset_of(std::int64_t line) const {
  return ((first_slab_ + (line / norm_.inner)) * norm_.length * norm_.inner) + (line % norm_.inner);
}

Sums Job::sums_of(std::int64_t share) const {
  double* const first = sums_ + (share * kSums * schedule_.lines);
  return {first, first + schedule_.lines, first + (2 * schedule_.lines)};
}

Sums Job::sum(const TileSources& from) const {
  const std::int64_t count = kSums * schedule_.lines;
  std::fill_n(sums_, schedule_.team * count, 0.0);
  for_each_tile(from, [&](const Tile& tile, const Place& place) {
    add_sums(tile, terms, sums_of(place.share));
  });
  for (int share = 1; share < schedule_.team; ++share) {
    for (std::int64_t i = 0; i < count; ++i) sums_[i] += sums_[(share * count) + i];
  }
  return sums_of(0);
}

}  // namespace opweave::kernels::norms
