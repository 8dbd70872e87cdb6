// The matmuls and the LSTM's cell kernels for backends/common/rnn/sweeps.hpp. An item is a
// sequence.

#include "backends/cpu/rnn/projected.hpp"

#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/items.hpp"
#include "kernels/cpu/gemm/strided_gemm.hpp"
#include "kernels/cpu/rnn/team.hpp"

namespace opweave::cpu {
namespace {

using kernels::moved;

/// About how many simple operations one unit's cell takes.
constexpr std::int64_t kCellCost = 16;

sweeps::Matmul plan_matmul(int threads, Plan& plan, const sweeps::MatmulShape& shape) {
  const auto& [columns, rows, terms, stride, accumulates] = shape;
  const kernels::StridedGemm gemm({.rows = {rows.count, {rows.stride, 0, stride, stride}},
                                   .columns = {columns.count, {0, columns.stride, 1, 1}},
                                   .depth = {terms, {rows.term_stride, columns.term_stride}},
                                   .batch = {},
                                   .outer_depth = {}},
                                  threads);
  return [gemm, scratch = WorkspacePart(plan, gemm.workspace()), adds = accumulates](
             const Arguments& a, const float* left, const float* right, float* result) {
    kernels::TileEpilogue epilogue;
    epilogue.result = result;
    if (adds) epilogue.addend = result;
    gemm.run(right, left, epilogue, scratch.in(a));
  };
}

void forward_cell(const kernels::ForwardSweep& s, std::int64_t step, std::int64_t n) {
  const kernels::RecurrentLayers& r = s.layers;
  const std::int64_t position = (r.time_of(s.direction, step) * r.batch) + n;
  float* const result = s.result + (position * r.width());
  float* const trace = moved(s.trace, position * r.width());
  if (!s.takes_part(n, step)) {
    std::fill_n(result, r.units, 0);
    for (std::int64_t plane = 0; trace != nullptr && plane < r.planes; ++plane)
      std::fill_n(trace + (plane * r.plane()), r.units, 0);
    return;
  }
  const std::int64_t row = r.gates * r.units;
  float* const from_state = s.from_state + (n * row);
  for (const float* bias : {s.bias, s.recurrent_bias}) {
    if (bias != nullptr) std::transform(bias, bias + row, from_state, from_state, std::plus());
  }
  forward_units(r,
                {s.from_input + (position * row), from_state, r.units, nullptr,
                 s.cell + (n * r.units), s.peepholes, result, trace},
                r.units);
}

/// Behind a projection, `grad_hidden` and `from_weights` are zero.
void backward_cell(const kernels::BackwardSweep& s, std::int64_t step, std::int64_t n) {
  const kernels::RecurrentLayers& r = s.layers;
  const kernels::CellGradientStep cell = s.step_of(n, step);
  if (s.takes_part(n, step)) return backward_units(r, cell, r.units);
  std::fill_n(cell.slots, r.slots() * r.units, 0);
}

}  // namespace

sweeps::Run plan_projected(const Problem& problem, Plan& plan) {
  const Items items(problem);
  const auto for_each_sequence = [items](auto cell) {
    return [items, cell](const Arguments& a, const auto& sweep, std::int64_t step) {
      items.run(
          a, [&](std::int64_t n) { cell(sweep, step, n); }, sweep.layers.batch,
          kCellCost * sweep.layers.units);
    };
  };
  sweeps::Kernels k(items);
  k.forward_cells = for_each_sequence(forward_cell);
  k.backward_cells = for_each_sequence(backward_cell);
  const auto matmul = std::bind_front(plan_matmul, problem.threads());
  return recurrence_of(problem).is_backward
             ? sweeps::plan_backward(problem, plan, k, matmul, mapper())
             : sweeps::plan_forward(problem, plan, k, matmul);
}

}  // namespace opweave::cpu
