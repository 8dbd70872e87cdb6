// Sorts an operator's loops by the operands that they move. Every operand keeps its strides, but
// one that has padding is copied to the workspace with it.

#include "backends/cpu/gemm/loop_gemm.hpp"

#include <algorithm>

#include "backends/common/items.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/planning.hpp"
#include "core/layout/zeroing.hpp"
#include "kernels/cpu/gemm/loop_gemm.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::cpu {
namespace {

using kernels::LoopGemm;

/// An operand as the loops see it.
class Padded {
 public:
  Padded(const Problem& problem, Plan& plan, const Descriptor& given,
         const GemmLoops::Margin& margin, bool is_result)
      : whole_(given) {
    Shape shape = given.shape();
    for (int i = 0; i < margin.before.size(); ++i)
      shape[i] = checked_add(shape[i] + margin.before[i], margin.after[i]);
    if (shape == given.shape()) return;
    whole_ = given.strided_like(given.dtype(), shape);
    buffer_.emplace(plan, checked_mul(whole_.size(), size_of(given.dtype())));
    for (int i = 0; i < margin.before.size(); ++i)
      inner_offset_ += margin.before[i] * whole_.strides()[i] * size_of(given.dtype());
    const Descriptor inner = Descriptor::strided(given.dtype(), given.shape(), whole_.strides());
    std::vector<MapOperand> operands = {{inner}, {given}};
    if (is_result) std::ranges::reverse(operands);
    copy_ = mapper().map(problem, "", given.shape(), operands);
  }

  const Descriptor& descriptor() const { return whole_; }
  bool is_copied() const { return buffer_.has_value(); }

  const void* read(const Arguments& a, const void* given) const {
    if (!buffer_) return given;
    zero_extent(whole_, buffer_->in(a), {});
    copy_(pointers(buffer_->in(a) + inner_offset_, given), {}, a.queue);
    return buffer_->in(a);
  }

  void* place_for(const Arguments& a, void* given) const {
    return buffer_ ? buffer_->in(a) : given;
  }
  void deliver(const Arguments& a, void* given) const {
    if (buffer_) copy_(pointers(given, buffer_->in(a) + inner_offset_), {}, a.queue);
  }

 private:
  Descriptor whole_;
  std::optional<Buffer<std::byte>> buffer_;
  std::int64_t inner_offset_ = 0;
  MapPass copy_;
};

/// Whether a loop's steps reach positions that a longer loop along the same axis reaches too, as a
/// window's taps do in the gradient of a convolution's input.
bool overlaps_another(const GemmLoops& all, const GemmLoops::Loop& loop, int role) {
  return std::ranges::any_of(all.loops, [&](const GemmLoops::Loop& other) {
    const auto [axis, count] = loop.moves[role];
    const auto [other_axis, other_count] = other.moves[role];
    return axis == other_axis && std::pair(loop.size, &loop) < std::pair(other.size, &other) &&
           loop.size * count > other_count && other.size * other_count > count;
  });
}

/// Puts the loops with the smallest strides first, so that packing reads along the memory.
void order(LoopGemm::Nest& nest, std::int64_t LoopGemm::Offsets::* operand) {
  std::ranges::stable_sort(nest, {},
                           [&](const auto& loop) { return std::abs(loop.strides.*operand); });
}

/// One output of the operator.
class Product {
 public:
  Product(const Problem& problem, Plan& plan, const GemmLoops& loops, const GemmTask& task)
      : task_(task),
        left_(problem, plan, plan.inputs[task.inputs[0]], loops.margins[task.roles[0]], false),
        right_(problem, plan, plan.inputs[task.inputs[1]], loops.margins[task.roles[1]], false),
        result_(problem, plan, plan.outputs[task.output].descriptor, loops.margins[task.roles[2]],
                true),
        gemm_{.element = element_of(result_.descriptor().dtype())} {
    const Padded* const operands[] = {&left_, &right_, &result_};
    double products = 1;
    for (const GemmLoops::Loop& loop : loops.loops) {
      products *= static_cast<double>(loop.size);
      if (loop.size < 2) continue;
      const auto moves = [&](int i) { return loop.moves[task.roles[i]].axis >= 0; };
      const auto stride = [&](int i) {
        const auto [axis, count] = loop.moves[task.roles[i]];
        return moves(i) ? count * operands[i]->descriptor().strides()[axis] : 0;
      };
      LoopGemm::Nest& nest = !moves(2)                                      ? gemm_.depth
                             : overlaps_another(loops, loop, task.roles[2]) ? gemm_.passes
                             : moves(0) == moves(1)                         ? gemm_.batch
                             : moves(0)                                     ? gemm_.rows
                                                                            : gemm_.columns;
      nest.push_back({loop.size, {stride(0), stride(1), stride(2)}});
    }
    is_empty_ = products == 0;
    const std::int64_t reached = LoopGemm::size_of(gemm_.batch) * LoopGemm::size_of(gemm_.rows) *
                                 LoopGemm::size_of(gemm_.columns);
    Plan::Result& output = plan.outputs[task.output];
    output.accumulates = !result_.is_copied() && problem.epilogue.empty() &&
                         may_accumulate(problem, plan, task.output);
    const bool has_holes =
        is_empty_ || !gemm_.passes.empty() || reached < result_.descriptor().size();
    gemm_.accumulates = output.accumulates || has_holes;
    if (has_holes && !output.accumulates) {
      const Descriptor& d = result_.descriptor();
      const Descriptor zero = Descriptor::strided(d.dtype(), d.shape(), Dims::filled(d.rank(), 0));
      clear_ = mapper().map(problem, "", d.shape(), std::vector<MapOperand>{{d}, {zero}});
    }
    order(gemm_.rows, &LoopGemm::Offsets::left);
    order(gemm_.columns, &LoopGemm::Offsets::right);
    order(gemm_.depth, left_.descriptor().size() > right_.descriptor().size()
                           ? &LoopGemm::Offsets::left
                           : &LoopGemm::Offsets::right);
    // A vector multiplies about eight elements in the time that a simple operation takes for one.
    gemm_.threads = kernels::threads_for(static_cast<std::int64_t>(std::min(products / 8, 0x1p60)),
                                         problem.threads());
    scratch_.emplace(plan, gemm_.workspace());
  }

  void run(const Arguments& a) const {
    static constexpr std::int64_t kZero = 0;
    void* const result = result_.place_for(a, a.outputs[task_.output]);
    if (result == nullptr) return;
    if (clear_) clear_(pointers(result, &kZero), {}, a.queue);
    if (!is_empty_) {
      gemm_.run(left_.read(a, a.inputs[task_.inputs[0]]), right_.read(a, a.inputs[task_.inputs[1]]),
                result, scratch_->in(a));
    }
    result_.deliver(a, a.outputs[task_.output]);
  }

 private:
  GemmTask task_;
  Padded left_, right_, result_;
  LoopGemm gemm_;
  bool is_empty_ = false;
  MapPass clear_;
  std::optional<Buffer<std::byte>> scratch_;
};

/// Adds the bias to the result, or sums the bias's gradient. It may do neither.
std::function<void(const Arguments&)> plan_bias(const Problem& problem, Plan& plan, int axis) {
  if (has_bias(problem)) {
    const Descriptor& y = plan.outputs[0].descriptor;
    const Descriptor bias = along_channels(plan.inputs[2], y.rank() - axis - 1);
    const std::vector<MapOperand> operands = {{y}, {y}, {bias}};
    return [add = mapper().map(problem, "add", y.shape(), operands)](const Arguments& a) {
      add(pointers(a.outputs[0], a.outputs[0], a.inputs[2]), {}, a.queue);
    };
  }
  if (problem.outputs.size() < 3 || !problem.wants(2)) return [](const Arguments&) {};
  const Descriptor& grad = plan.inputs[0];
  const SumPass sum = mapper().sum(
      problem, grad, {along_channels(plan.outputs[2].descriptor, grad.rank() - axis - 1)});
  return [sum, scratch = Buffer<std::byte>(plan, sum.workspace)](const Arguments& a) {
    sum.run(a.inputs[0], a.outputs[2], scratch.in(a), a.queue);
  };
}

Plan plan_loop_gemm(const Problem& problem, const GemmLoops& loops) {
  Plan plan = strided_layouts(problem);
  std::vector<Product> products;
  for (const GemmTask& task : gemm_tasks(problem)) {
    Descriptor& output = plan.outputs[task.output].descriptor;
    if (loops.images && !problem.destination(task.output)) {
      const Descriptor& model = plan.inputs[first_factor(problem) + task.output];
      output = model.strided_like(output.dtype(), output.shape());
    }
    products.emplace_back(problem, plan, loops, task);
  }
  const auto bias = plan_bias(problem, plan, loops.bias_axis);
  plan.run = [products, bias,
              epilogue = EpiloguePass(mapper(), problem, plan)](const Arguments& a) {
    for (const Product& product : products) product.run(a);
    bias(a);
    epilogue.run(a);
  };
  return plan;
}

}  // namespace

Kernel loop_gemm_kernel(const std::string& op, GemmLoops (*loops_of)(const Problem&)) {
  return {
      .name = "highway.loops",
      .op = op,
      .plan = [loops_of](const Problem& problem,
                         const std::string&) { return plan_loop_gemm(problem, loops_of(problem)); },
      .variants =
          [](const Problem& problem) {
            const DType dtype = problem.input(0).dtype();
            return std::vector<std::string>(dtype == DType::f32 || is_half(dtype) ? 0 : 1);
          }};
}

void add_float_loop_kernels(std::vector<Kernel>& kernels) {
  for (const std::string op : {"conv", "conv_transpose", "matmul", "linear"}) {
    const auto loops_of = op.starts_with("conv") ? convolution_loops : matrix_loops;
    const auto plan = [loops_of](const Problem& problem, const std::string&) {
      for (int i = 0; i < problem.input_count(); ++i) require_dtype(problem, i, {DType::f32});
      return plan_loop_gemm(problem, loops_of(problem));
    };
    for (const std::string& name : {op, op + "_backward"})
      add_with_halves(kernels, {"highway.float_loops", name, plan});
  }
}

}  // namespace opweave::cpu
