#include "backends/cuda/attention/lengths.hpp"

#include "backends/common/elementwise/boxes.hpp"
#include "backends/cuda/index/data_check.hpp"
#include "backends/cuda/planning.hpp"
#include "kernels/cuda/rnn/recurrent.hpp"
#include "kernels/cuda/threads/fold.hpp"

namespace opweave::cuda {

void check_lengths_first(const Problem& problem, const AttentionGeometry& g, Plan& plan) {
  if (!g.lengths || problem.input(*g.lengths).size() == 0) return;
  const int input = *g.lengths;
  const std::int64_t count = problem.input(input).size();
  const kernels::Element element = element_of(problem.input(input).dtype());
  const WorkspacePart fold(plan, kernels::cuda::fold_workspace(count));
  const DataCheck check(problem, [g](const kernels::cuda::OutOfRange& bad_length) {
    g.reject_length(bad_length.value, bad_length.place);
  });
  plan.run = [=, keys = g.keys, run = std::move(plan.run)](const Arguments& a) {
    check.run(a, [&](const kernels::cuda::ErrorReport& report) {
      kernels::cuda::check_lengths({a.inputs[input], element, keys}, count, report, fold.in(a),
                                   stream_for(a));
    });
    run(a);
  };
}

}  // namespace opweave::cuda
