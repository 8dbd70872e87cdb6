// The quantized operators other than convolution and matmul, for one scale and zero point in each
// operand. Other conversions and additions go to backends/common/int8/quantization.cpp.

#include "backends/common/pool/image_axes.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/int8/epilogue.hpp"
#include "backends/cpu/planning.hpp"
#include "core/checked.hpp"
#include "kernels/common/dynamic_range.hpp"
#include "kernels/cpu/int8/pool.hpp"

namespace opweave::cpu {
namespace {

/// Work is divided among threads in chunks of this many values.
constexpr std::int64_t kChunk = 4096;
/// A window's sum has to fit in 32 bits.
constexpr std::int64_t kMostTaps = std::int64_t{1} << 23;

/// The axes from the outermost in memory to the innermost that has more than one position.
Dims memory_order(const Descriptor& dense) {
  Dims order = Dims::iota(dense.rank());
  std::ranges::sort(order, std::greater(), [&](std::int64_t axis) {
    const int i = static_cast<int>(axis);
    return std::pair(dense.shape()[i] == 1, dense.strides()[i]);
  });
  return order;
}

/// Calls `body(row, column, count, thread)` for each chunk of each row.
template <class Body>
void for_each_chunk(std::int64_t rows, std::int64_t columns, int threads, const Body& body) {
  const std::int64_t across = ceil_div(columns, kChunk);
  kernels::parallel_for(rows * across, threads, [&](auto begin, auto end, int thread) {
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t column = i % across * kChunk;
      body(i / across, column, std::min(kChunk, columns - column), thread);
    }
  });
}

Plan plan_rescale(const Problem& problem, const std::string& /*variant*/) {
  const QuantizedOperands o(problem);
  require_dtype(problem, 0, {DType::f32, DType::s8, DType::u8});
  const Descriptor& x = problem.input(0);
  if (x.rank() == 0 || !x.is_strided() || !x.is_dense() || x.shape() != problem.result().shape)
    decline("its first operand is not a dense array of the result's shape");
  for (const auto& part : {o.x, o.out}) {
    if (part.scale != QuantizedOperands::kAbsent) require_dtype(problem, part.scale, {DType::f32});
    for (const int i : {part.scale, part.zero_point}) {
      if (i != QuantizedOperands::kAbsent && problem.input(i).size() != 1)
        decline("it takes one scale and zero point");
    }
  }
  Plan plan(problem);
  const Dims order = memory_order(x);
  const Int8Epilogue result(problem, plan, order);
  plan.outputs[0].may_overwrite.push_back(0);
  const std::int64_t columns = result.has_adjacent_rows() ? x.size() : x.shape()[order.back()];
  plan.run = [=, dtype = x.dtype(), rows = x.size() / columns,
              threads = kernels::threads_for(x.size() / 2, problem.threads())](const Arguments& a) {
    const kernels::Rescale rescale = result.bind(a);
    const kernels::QuantizationParams params = quantization_of(dtype, o.x, a);
    for_each_chunk(rows, columns, threads, [&](auto row, auto column, auto count, int /*thread*/) {
      const std::byte* const from =
          a.input<std::byte>(0) + (((row * columns) + column) * size_of(dtype));
      kernels::rescale_values(from, params, count, rescale, row, column);
    });
  };
  return plan;
}

Plan plan_dynamic(const Problem& problem) {
  Plan plan(problem);
  Descriptor& x = plan.inputs[0];
  x = x.strided_like(DType::f32, x.shape());
  if (problem.wants(0)) plan.outputs[0].descriptor = x.like(DType::u8, x.shape());
  const int threads = kernels::threads_for(x.size() / 2, problem.threads());
  // Each thread's range has a cache line of its own.
  struct alignas(kStorageAlignment) Slot {
    kernels::ValueRange range;
  };
  plan.workspace = threads * std::int64_t{sizeof(Slot)};
  plan.run = [threads, size = x.size()](const Arguments& a) {
    const auto* const values = a.input<float>(0);
    auto* const slots = static_cast<Slot*>(a.workspace);
    std::uninitialized_value_construct_n(slots, threads);
    for_each_chunk(1, size, threads, [&](auto /*row*/, auto first, auto count, int thread) {
      slots[thread].range.join(kernels::range_of(values + first, count));
    });
    for (int i = 1; i < threads; ++i) slots[0].range.join(slots[i].range);
    const float scale = slots[0].range.scale();
    const std::uint8_t zero_point = slots[0].range.zero_point();
    if (a.outputs[1] != nullptr) *a.output<float>(1) = scale;
    if (a.outputs[2] != nullptr) *a.output<std::uint8_t>(2) = zero_point;
    if (a.outputs[0] == nullptr) return;
    const kernels::QuantizationParams params{kernels::Element::u8, scale,
                                             static_cast<float>(zero_point)};
    const kernels::Rescale rescale{.result = {a.output<std::byte>(), 0, params}};
    for_each_chunk(1, size, threads, [&](auto /*row*/, auto first, auto count, int /*thread*/) {
      kernels::rescale_values(reinterpret_cast<const std::byte*>(values + first), {}, count,
                              rescale, 0, first);
    });
  };
  return plan;
}

kernels::BytePool settle_pool(const Problem& problem, Plan& plan) {
  const Pooling pooling = pooling_of(problem);
  Descriptor& x = plan.inputs[0];
  x = {x.dtype(), x.shape(), "channels_last"};
  kernels::BytePool pool{x.shape()[0], {}, x.shape()[1], problem.threads()};
  const int rank = pooling.window.rank();
  for (int i = 0; i < rank; ++i) pool.axes[pool.axes.size() - rank + i] = axis_of(pooling, i);
  return pool;
}

Plan plan_maxima(const Problem& problem, const std::string& /*variant*/) {
  if (problem.wants(1)) decline("it gives no indices");
  Plan plan(problem);
  const kernels::BytePool pool = settle_pool(problem, plan);
  const auto& [dtype, shape] = problem.result();
  plan.outputs[0].descriptor = {dtype, shape, "channels_last"};
  plan.run = [pool, is_signed = dtype == DType::s8](const Arguments& a) {
    pool.maxima(a.input<std::uint8_t>(0), is_signed, a.output<std::uint8_t>());
  };
  return plan;
}

std::vector<std::string> only_for_bytes(const Problem& problem) {
  return std::vector<std::string>(is_8_bit(problem.input(0).dtype()) ? 1 : 0);
}

Plan plan_means(const Problem& problem) {
  if (problem.input(0).shape().from(2).product() > kMostTaps &&
      pooling_of(problem).window.kernel.product() > kMostTaps)
    decline("its windows are too large");
  Plan plan(problem);
  const kernels::BytePool pool = settle_pool(problem, plan);
  const Int8Epilogue result(problem, plan, order_ending_in(1, problem.input(0).rank()));
  plan.run = [pool, result, dtype = problem.input(0).dtype(),
              x = QuantizedOperands(problem).x](const Arguments& a) {
    pool.means(a.input<std::uint8_t>(0), quantization_of(dtype, x, a), result.bind(a));
  };
  return plan;
}

}  // namespace

void add_int8_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"quantize", "dequantize", "requantize", "quantized_add"})
    kernels.push_back({"highway.rescale", op, plan_rescale});
  for (const char* op : {"max_pool", "adaptive_max_pool", "global_max_pool"})
    kernels.push_back({"highway.bytes", op, plan_maxima, only_for_bytes});
  kernels.push_back(highway_kernel("dynamic_quantize", plan_dynamic));
  kernels.push_back(highway_kernel("quantized_avg_pool", plan_means));
}

}  // namespace opweave::cpu
