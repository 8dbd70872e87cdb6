#include "backends/cuda/rnn/recurrent.hpp"

#include "backends/cuda/elementwise/maps.hpp"
#include "backends/cuda/gemm/planning.hpp"
#include "backends/cuda/index/data_check.hpp"
#include "backends/cuda/items.hpp"
#include "kernels/cuda/rnn/recurrent.hpp"
#include "kernels/cuda/threads/fold.hpp"

namespace opweave::cuda::rnn {
namespace {

sweeps::Kernels sweep_kernels(const Problem& problem) {
  const auto launching = [](auto launch) {
    return [launch](const Arguments& a, const auto& sweep, std::int64_t step) {
      launch(sweep, step, stream_for(a));
    };
  };
  sweeps::Kernels k{Items(problem)};
  k.forward_cells = launching(kernels::cuda::forward_cells);
  k.backward_cells = launching(kernels::cuda::backward_cells);
  k.reset_states = launching(kernels::cuda::reset_states);
  k.backward_through_resets = launching(kernels::cuda::backward_through_resets);
  return k;
}

sweeps::Matmul plan_own_matmul(const Problem& problem, Plan& plan,
                               const sweeps::MatmulShape& shape) {
  const auto& [left, right, terms, result_stride, accumulates] = shape;
  kernels::cuda::Contraction contraction(
      {.batch = {},
       .rows = {{left.count, {left.stride, 0, 1}}},
       .columns = {{right.count, {0, right.stride, result_stride}}},
       .terms = {{terms, {left.term_stride, right.term_stride}}}},
      multiprocessors(problem), workspace_left(problem, plan));
  contraction.accumulate = accumulates;
  const WorkspacePart parts(plan, contraction.workspace());
  return [contraction, parts](const Arguments& a, const float* x, const float* y, float* result) {
    launch(contraction, {x, y, nullptr, result, parts.in<float>(a)}, stream_for(a));
  };
}

Plan plan_with_own_matmuls(const Problem& problem) {
  return plan_recurrent(problem, std::bind_front(plan_own_matmul, std::cref(problem)));
}

}  // namespace

Plan plan_recurrent(const Problem& problem, const sweeps::MatmulPlanner& plan_matmul) {
  decline_f64(problem);
  const Recurrence r = recurrence_of(problem);
  Plan plan = recurrent_layouts(problem);
  plan.run =
      r.steps == 0 || r.batch == 0 ? run_without_steps(problem, plan, mapper())
      : r.is_backward
          ? sweeps::plan_backward(problem, plan, sweep_kernels(problem), plan_matmul, mapper())
          : sweeps::plan_forward(problem, plan, sweep_kernels(problem), plan_matmul);
  if (!r.has(Recurrence::lengths) || r.batch == 0) return plan;
  const WorkspacePart fold(plan, kernels::cuda::fold_workspace(r.batch));
  const DataCheck check(problem, [r](const kernels::cuda::OutOfRange& bad_index) {
    r.reject(bad_index.value, bad_index.place);
  });
  plan.run = [=, run = std::move(plan.run),
              binding = RecurrentBinding(problem)](const Arguments& a) {
    check.run(a, [&](const kernels::cuda::ErrorReport& report) {
      kernels::cuda::check_lengths(binding.lengths(a), r.batch, report, fold.in(a), stream_for(a));
    });
    run(a);
  };
  return plan;
}

}  // namespace opweave::cuda::rnn

namespace opweave::cuda {

void add_rnn_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"rnn", "gru", "lstm", "rnn_backward", "gru_backward", "lstm_backward",
                         "projected_lstm", "projected_lstm_backward"}) {
    kernels.push_back(cublaslt::recurrent_kernel(op));
    kernels.push_back(own_kernel(op, rnn::plan_with_own_matmuls));
  }
}

}  // namespace opweave::cuda
