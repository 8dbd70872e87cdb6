#include "backends/cuda/attention/lengths.hpp"

#include "backends/common/elementwise/boxes.hpp"
#include "backends/cuda/index/data_check.hpp"
#include "backends/cuda/planning.hpp"
#include "kernels/cuda/rnn/recurrent.hpp"
#include "kernels/cuda/threads/fold.hpp"

namespace opweave::cuda {

void check_lengths_first(const Problem& problem, const AttentionGeometry& g, Plan& plan) {
  if (!g.lengths) return;
  check_lengths_first(problem, *g.lengths, g.keys,
                      std::bind_front(&AttentionGeometry::reject_length, g), plan);
}

void check_lengths_first(const Problem& problem, int input, std::int64_t longest,
                         std::function<void(std::int64_t, std::int64_t)> reject, Plan& plan) {
  const std::int64_t count = problem.input(input).size();
  if (count == 0) return;
  const kernels::Element element = element_of(problem.input(input).dtype());
  const WorkspacePart fold(plan, kernels::cuda::fold_workspace(count));
  const DataCheck check(problem,
                        [reject = std::move(reject)](const kernels::cuda::OutOfRange& bad_length) {
                          reject(bad_length.value, bad_length.place);
                        });
  plan.run = [=, run = std::move(plan.run)](const Arguments& a) {
    check.run(a, [&](const kernels::cuda::ErrorReport& report) {
      kernels::cuda::check_lengths({a.inputs[input], element, longest}, count, report, fold.in(a),
                                   stream_for(a));
    });
    run(a);
  };
}

}  // namespace opweave::cuda
