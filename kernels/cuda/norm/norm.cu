// Chooses a norm's kernels. If each set (see norm.hpp) fits in registers, the norm is one pass.
// Otherwise it is three steps: sum the strips of each line, turn each set's sums into Terms, and
// apply those to every element. Nothing is atomic, so the order of every sum is fixed.

#include "kernels/cuda/norm/walk.cuh"

namespace opweave::kernels::cuda::norms {
namespace {

bool needs_sums(const Norm& norm) { return !norm.is_given() || norm.has_totals; }

/// The lengths of the workspace's arrays. They are stored as sums, shares and terms, which is in
/// order of decreasing alignment.
struct Workspace {
  explicit Workspace(const Norm& norm) {
    const bool has_shares = norm.parameters_by_position && norm.has_totals;
    if (fits_in_registers(norm)) {
      if (has_shares) parts = parts_from_rows(norm);
    } else if (needs_sums(norm)) {
      if (has_shares) parts = parts_from_positions(norm);
      // Whether the kernels use packs depends on the call's addresses, so allow for both.
      sums = norm.lines() *
             std::max(Walk(norm, true).strips.value(), Walk(norm, false).strips.value());
      terms = norm.sets;
    }
    shares = parts * norm.length.value() * norm.inner.value();
  }

  std::int64_t parts = 0;
  std::int64_t sums = 0;
  std::int64_t shares = 0;
  std::int64_t terms = 0;
};

void run_steps(Job& job, StreamHandle stream) {
  const Norm& norm = job.norm;
  job.strips = Walk(norm, job.takes_packs()).strips.value();
  if (needs_sums(norm)) sum_lines(job, stream);
  if (!norm.is_given()) find_terms(job, stream);
  // The parameters' gradients come first, because the result may overwrite the data.
  if (norm.backward && norm.has_totals)
    (norm.parameters_by_position ? sum_positions : sum_channels)(job, stream);
  if (job.out.result.data != nullptr) apply_terms(job, stream);
}

}  // namespace

std::int64_t workspace_bytes(const Norm& norm) {
  const Workspace counts(norm);
  return static_cast<std::int64_t>((counts.sums * sizeof(Sums<double>)) +
                                   (counts.shares * sizeof(Shares)) +
                                   (counts.terms * sizeof(Terms)));
}

void run(const Norm& norm, const Inputs& in, const Outputs& out, void* workspace,
         StreamHandle stream) {
  const Workspace counts(norm);
  Job job = {norm, in, out, static_cast<Sums<double>*>(workspace), 0, nullptr, nullptr};
  job.shares = reinterpret_cast<Shares*>(job.sums + counts.sums);
  job.terms = reinterpret_cast<Terms*>(job.shares + counts.shares);
  if (fits_in_registers(norm)) {
    run_rows(job, stream);
  } else {
    run_steps(job, stream);
  }
  if (norm.parameters_by_position && norm.has_totals) sum_shares(job, counts.parts, stream);
}

}  // namespace opweave::kernels::cuda::norms
