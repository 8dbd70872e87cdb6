// The gradient of a max pool, as a gather. The operator is given indices and no windows, and
// scattering by the indices would need atomics. But they have to be checked first, and that pass
// (the survey) also measures how far any index lies from its anchor: the position of its own pooled
// pixel, scaled to the size of x. A pixel of x then gathers from the few pooled pixels whose
// anchors are within that distance. For a real pool's indices, those are roughly the windows that
// contain it. Arbitrary indices give the right result too, in time that grows with the product of
// the two images' sizes.

#include "kernels/cuda/index/out_of_range.cuh"
#include "kernels/cuda/pool/max_pool_backward.hpp"
#include "kernels/cuda/pool/windows.cuh"

namespace opweave::kernels::cuda {
namespace {

constexpr int kSurveyBlocks = 1024;

struct Survey {
  /// The farthest that an index lies before and after its anchor.
  PerAxis<std::int64_t> before;
  PerAxis<std::int64_t> after;
  OutOfRange bad_index;
};

/// The workspace holds the combined Survey, and then that of each block.
static_assert((1 + kSurveyBlocks) * sizeof(Survey) <= kIndexSurveyBytes);

__device__ Survey operator+(Survey a, const Survey& b) {
#pragma unroll
  for (int axis = 0; axis < kImageAxes; ++axis) {
    a.before[axis] = std::max(a.before[axis], b.before[axis]);
    a.after[axis] = std::max(a.after[axis], b.after[axis]);
  }
  a.bad_index = a.bad_index + b.bad_index;
  return a;
}

struct SurveyJob {
  ImageWindows windows;
  /// The division of the indices among threads.
  PixelGroups groups;
  const std::int64_t* indices;
  Survey* surveys;
  int blocks;
  ErrorReport report;
};

__global__ void __launch_bounds__(kBlockSize) survey_parts(const __grid_constant__ SurveyJob job) {
  const ImageSize& pooled = job.windows.input;
  const ImageSize& x = job.windows.output;
  Survey survey = {};
  for (std::int64_t at = global_thread(); at < job.groups.count; at += job.blocks * kBlockSize) {
    const GroupAccess group(job.groups, Element::i64, at);
    const PerPlace<std::int64_t> indices = group.fetch_indices(job.indices, group.pixel());
    PerAxis<std::int64_t> anchor = pooled.locate(group.pixel());
#pragma unroll
    for (int axis = 0; axis < kImageAxes; ++axis) {
      anchor[axis] *= x.of[axis].value();
      pooled.of[axis].split(anchor[axis]);
    }
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      if (i >= group.size() || indices[i] == -1) continue;
      if (indices[i] < 0 || indices[i] >= job.windows.images.output_pixels) {
        survey.bad_index = survey.bad_index + OutOfRange{true, 0, indices[i]};
        continue;
      }
      const PerAxis<std::int64_t> place = x.locate(indices[i]);
#pragma unroll
      for (int axis = 0; axis < kImageAxes; ++axis) {
        survey.before[axis] = std::max(survey.before[axis], anchor[axis] - place[axis]);
        survey.after[axis] = std::max(survey.after[axis], place[axis] - anchor[axis]);
      }
    }
  }
  survey = combine_in_block(survey, [](const Survey& a, const Survey& b) { return a + b; });
  if (threadIdx.x == 0) job.surveys[1 + blockIdx.x] = survey;
}

/// Combines the blocks' surveys. It is launched as a single block.
__global__ void __launch_bounds__(kBlockSize) join_surveys(const __grid_constant__ SurveyJob job) {
  Survey survey = {};
  for (int i = static_cast<int>(threadIdx.x); i < job.blocks; i += kBlockSize)
    survey = survey + job.surveys[1 + i];
  survey = combine_in_block(survey, [](const Survey& a, const Survey& b) { return a + b; });
  if (threadIdx.x != 0) return;
  job.surveys[0] = survey;
  send(survey.bad_index, job.report);
}

struct IndexedSum : SumGather {
  static constexpr int kInFlight = 1;

  struct Run {
    std::int64_t first;
    std::int64_t count;
  };
  struct Loaded {
    PackBits values;
    PerPlace<std::int64_t> indices;
  };

  /// The first pooled position whose anchor is at `position` or later.
  __device__ std::int64_t first_from(int axis, std::int64_t position) const {
    const std::int64_t size = x.of[axis].value();
    std::int64_t first =
        (std::clamp<std::int64_t>(position, 0, size) * pooled.of[axis].value()) + size - 1;
    x.of[axis].split(first);
    return first;
  }

  __device__ Run run(int axis, std::int64_t position) const {
    const std::int64_t first = first_from(axis, position - survey->after[axis]);
    return {first, first_from(axis, position + survey->before[axis] + 1) - first};
  }
  __device__ static WeightedTap tap(const Run& run, std::int64_t i) { return {run.first + i, 1}; }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): Gathers are bound statically.
  __device__ Loaded fetch(const GroupAccess& group, std::int64_t pixel) const {
    return {group.fetch_floats(input, pixel), group.fetch_indices(indices, pixel)};
  }

  __device__ static void add(State& sum, const GroupAccess& group, const Loaded& loaded,
                             WeightedTap /*tap*/) {
    const Pack values = group.floats(loaded.values);
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      if (loaded.indices[i] == group.pixel()) sum[i] += values[i];
    }
  }

  ImageSize pooled;
  ImageSize x;
  const std::int64_t* indices;
  const Survey* survey;
};

__global__ void __launch_bounds__(kBlockSize, kWindowBlocks)
    gather_indexed(const __grid_constant__ WindowsJob<IndexedSum> job) {
  if (global_thread() >= job.groups.count || job.gather.survey->bad_index.found) return;
  const GroupAccess group(job.groups, job.windows.element, global_thread());
  job.gather.store(group, fold_window(job, group, {}, 0), job.windows.accumulate);
}

}  // namespace

void survey_indices(const ImageWindows& windows, const std::int64_t* indices, void* survey,
                    const ErrorReport& report, StreamHandle stream) {
  Images pooled = windows.images;
  pooled.output_pixels = pooled.input_pixels;
  PixelGroups groups(pooled);
  groups.pack_for(indices);
  const auto blocks =
      static_cast<int>(std::min<std::int64_t>(ceil_div(groups.count, kBlockSize), kSurveyBlocks));
  const SurveyJob job{windows, groups, indices, static_cast<Survey*>(survey), blocks, report};
  launch(survey_parts, blocks, kBlockSize, stream, job);
  launch(join_surveys, 1, kBlockSize, stream, job);
}

void max_pool_backward(const ImageWindows& windows, const void* grad, const std::int64_t* indices,
                       const void* survey, void* grad_x, StreamHandle stream) {
  const IndexedSum gather{
      {grad, grad_x}, windows.input, windows.output, indices, static_cast<const Survey*>(survey)};
  WindowsJob<IndexedSum> job{windows, PixelGroups(windows.images), gather, nullptr};
  job.groups.pack_for(grad, indices, grad_x);
  launch_each(gather_indexed, job.groups.count, stream, job);
}

}  // namespace opweave::kernels::cuda
