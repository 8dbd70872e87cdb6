// Every norm, forward or backward and in any layout, is the same three steps on one job after
// another: sum each line, turn each group's sums into terms for its lines, and apply the terms.
// Jobs are small where the statistics allow it, so the last step mostly finds the data in cache.

#include "kernels/cpu/norm/norm.hpp"

#include <cmath>

#include "kernels/common/norm_math.hpp"
#include "kernels/cpu/norm/jobs.hpp"

namespace opweave::kernels::norms {
namespace {

using enum Norm::Statistics;

/// What the forward and the backward pass share.
struct Pass {
  Pass(const Norm& problem, const Inputs& inputs, void* workspace)
      : norm(problem),
        in(inputs),
        schedule(norm),
        count(static_cast<double>(norm.repeats * norm.length * norm.group)),
        share(1 / count),
        sources{in.x, in.grad} {
    const auto floats = [&](const Source& source, int which) {
      return source.floats(0, norm.parameter_count(), schedule.parameter_buffer(workspace, which));
    };
    (norm.parameters_by_position ? sources.scale : scales) = floats(in.scale, 0);
    (norm.parameters_by_position ? sources.bias : biases) = floats(in.bias, 1);
    means = floats(in.mean, 2);
    variances = floats(in.variance, 3);
  }

  double scale(std::int64_t channel) const { return scales != nullptr ? scales[channel] : 1; }
  double bias(std::int64_t channel) const { return biases != nullptr ? biases[channel] : 0; }

  const Norm& norm;
  const Inputs& in;
  const Schedule schedule;
  /// The elements of a group, and one over that.
  const double count;
  const double share;
  TileSources sources;
  /// By channel, or null.
  const float* scales = nullptr;
  const float* biases = nullptr;
  const float* means;
  const float* variances;
};

void set_affine(const Terms& terms, std::int64_t line, const Affine& affine) {
  terms.pivot[line] = affine.pivot;
  terms.gain[line] = affine.gain;
  terms.offset[line] = affine.offset;
}

void apply(const Job& job, const TileSources& from, const Destination& to,
           const BoundTileProgram& epilogue = {}) {
  if (to.data == nullptr) return;
  job.for_each_tile(from, [&](const Tile& tile, const Place& place) {
    to.fill(place.offset, place.count, place.buffer, [&](float* values) {
      write_result(tile, job.terms, values);
      epilogue.apply(values, place.count, 0, 1, place.offset, place.count);
    });
  });
}

/// Sums the deviations from a pivot: each group's first element, or 0 for a norm that subtracts no
/// mean.
Sums sum_for_moments(const Pass& pass, const Job& job) {
  if (pass.norm.statistics == mean_and_variance && pass.count > 0) {
    job.for_each_group([&](std::int64_t begin, std::int64_t end, std::int64_t /*statistic*/) {
      float buffer = 0;
      const float first = *pass.in.x.floats(job.offset_of(begin), 1, &buffer);
      std::fill(job.terms.pivot + begin, job.terms.pivot + end, std::isfinite(first) ? first : 0);
    });
  }
  return job.sum({pass.in.x});
}

void normalize(const Pass& pass, const Job& job, const Results& out) {
  const Norm& norm = pass.norm;
  const Sums sums = norm.statistics == given ? Sums{} : sum_for_moments(pass, job);
  const auto measure = [&](std::int64_t begin, std::int64_t end) {
    double deviations = 0;
    double squares = 0;
    for (std::int64_t line = begin; line < end; ++line) {
      if (norm.statistics == mean_and_variance) deviations += sums.deviations[line];
      squares += sums.products[line];
    }
    return moments_of(job.terms.pivot[begin], deviations, squares, pass.share);
  };
  job.for_each_group([&](std::int64_t begin, std::int64_t end, std::int64_t statistic) {
    const auto [mean, variance] = norm.statistics == given
                                      ? Moments{pass.means[statistic], pass.variances[statistic]}
                                      : measure(begin, end);
    const double rstd = rstd_of(variance, norm.epsilon);
    if (out.mean != nullptr) out.mean[statistic] = static_cast<float>(mean);
    if (out.rstd != nullptr) out.rstd[statistic] = static_cast<float>(rstd);
    if (norm.has_totals) {
      job.totals[statistic] = mean;
      job.totals[norm.channels + statistic] = variance * pass.count / (pass.count - 1);
    }
    for (std::int64_t line = begin; line < end; ++line) {
      const std::int64_t channel = job.channel_of(line);
      set_affine(job.terms, line, affine_of(mean, rstd * pass.scale(channel), pass.bias(channel)));
    }
  });
  apply(job, pass.sources, out.result, out.epilogue);
}

/// Sums with the means as pivots, if the norm has means.
Sums sum_for_gradients(const Pass& pass, const Job& job) {
  if (pass.means != nullptr) {
    job.for_each_group([&](std::int64_t begin, std::int64_t end, std::int64_t statistic) {
      std::fill(job.terms.pivot + begin, job.terms.pivot + end, pass.means[statistic]);
    });
  }
  return job.sum(pass.sources);
}

void differentiate_with_given(const Pass& pass, const Job& job, const Destination& grad_x) {
  const Norm& norm = pass.norm;
  const Sums sums = norm.has_totals ? sum_for_gradients(pass, job) : Sums{};
  job.for_each_group([&](std::int64_t line, std::int64_t /*end*/, std::int64_t channel) {
    const double rstd = rstd_of(pass.variances[channel], norm.epsilon);
    set_affine(job.terms, line, affine_of(0, rstd * pass.scale(channel), 0));
    if (!norm.has_totals) return;
    job.totals[channel] = sums.products[line] * rstd;
    job.totals[norm.channels + channel] = sums.grads[line];
  });
  apply(job, {pass.in.grad}, grad_x);
}

/// Sets the terms of a group's lines, and adds to its channels' totals.
void differentiate_group(const Pass& pass, const Job& job, const Sums& sums, std::int64_t begin,
                         std::int64_t end, double rstd) {
  const Norm& norm = pass.norm;
  const bool centered = norm.statistics == mean_and_variance;
  // What the saved mean lost when it was rounded.
  double shift = 0;
  for (std::int64_t line = begin; centered && line < end; ++line) {
    shift += sums.deviations[line] * pass.share;
  }
  double grads = 0;
  double products = 0;
  for (std::int64_t line = begin; line < end && pass.count > 0; ++line) {
    const std::int64_t channel = job.channel_of(line);
    const double grad = sums.grads[line];
    const double product = (sums.products[line] - (std::isinf(grad) ? 0 : shift * grad)) * rstd;
    if (centered) grads += grad * pass.scale(channel);
    products += product * pass.scale(channel);
    if (norm.has_totals && !norm.parameters_by_position) {
      job.totals[channel] += product;
      job.totals[norm.channels + channel] += grad;
    }
  }
  // A lone element is its own mean and has no gradient, but the terms would only nearly cancel.
  const double gain = centered && pass.count == 1 ? 0 : rstd;
  const Terms& terms = job.terms;
  for (std::int64_t line = begin; line < end; ++line) {
    terms.gain[line] = static_cast<float>(rstd);
    terms.offset[line] = static_cast<float>(-shift * rstd);
    terms.grad_gain[line] = static_cast<float>(gain * pass.scale(job.channel_of(line)));
    terms.normal_gain[line] = static_cast<float>(-gain * products * pass.share);
    terms.grad_offset[line] = static_cast<float>(-gain * grads * pass.share);
  }
}

void differentiate(const Pass& pass, const Job& job, const Destination& grad_x) {
  const Norm& norm = pass.norm;
  const Sums sums = sum_for_gradients(pass, job);
  job.for_each_group([&](std::int64_t begin, std::int64_t end, std::int64_t statistic) {
    differentiate_group(pass, job, sums, begin, end, pass.in.rstd[statistic]);
  });
  const bool sums_rows = norm.has_totals && norm.parameters_by_position;
  if (!sums_rows && grad_x.data == nullptr) return;
  job.for_each_tile(pass.sources, [&](const Tile& tile, const Place& place) {
    if (sums_rows) {
      double* const totals = job.totals + place.position;
      add_row_sums(tile, job.terms, totals, totals + norm.length);
    }
    if (grad_x.data == nullptr) return;
    grad_x.fill(place.offset, place.count, place.buffer,
                [&](float* values) { write_gradient(tile, job.terms, values); });
  });
}

/// Adds every worker's totals to the first one's.
double* gather_totals(const Schedule& schedule, void* workspace) {
  double* const totals = schedule.totals_of(workspace, 0);
  for (int worker = 1; worker < schedule.workers; ++worker) {
    const double* const more = schedule.totals_of(workspace, worker);
    for (std::int64_t i = 0; i < 2 * schedule.totals; ++i) totals[i] += more[i];
  }
  return totals;
}

}  // namespace

std::int64_t workspace_bytes(const Norm& norm) { return Schedule(norm).bytes(); }

void forward(const Norm& norm, const Inputs& in, const Results& out, double momentum,
             void* workspace) {
  const Pass pass(norm, in, workspace);
  for_each_job(norm, pass.schedule, workspace, [&](const Job& job) { normalize(pass, job, out); });
  if (!norm.has_totals) return;
  const auto update = [&](const float* running, double* batch, const Destination& to) {
    if (to.data == nullptr) return;
    for (std::int64_t i = 0; i < norm.channels; ++i) {
      batch[i] =
          pass.count > 0 ? ((1 - momentum) * running[i]) + (momentum * batch[i]) : running[i];
    }
    to.write(0, norm.channels, batch);
  };
  double* const totals = gather_totals(pass.schedule, workspace);
  update(pass.means, totals, out.running_mean);
  update(pass.variances, totals + norm.channels, out.running_variance);
}

void backward(const Norm& norm, const Inputs& in, const Gradients& out, void* workspace) {
  const Pass pass(norm, in, workspace);
  for_each_job(norm, pass.schedule, workspace, [&](const Job& job) {
    if (norm.statistics == given) return differentiate_with_given(pass, job, out.x);
    differentiate(pass, job, out.x);
  });
  const double* const totals = gather_totals(pass.schedule, workspace);
  const std::int64_t count = pass.schedule.totals;
  out.scale.write(0, count, totals);
  out.bias.write(0, count, totals + count);
}

}  // namespace opweave::kernels::norms
