// A reference kernel reads all its inputs into tensors before it writes, so it takes any layout
// and any aliasing, and it accumulates.

#include "backends/reference/tensor.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "backends/reference/elementwise/program.hpp"

namespace opweave::reference {
namespace {

template <class Visit>
void with_stored_type(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::f32: return visit(float{});
    case DType::f16: return visit(Eigen::half{});
    case DType::bf16: return visit(Eigen::bfloat16{});
    case DType::f64: return visit(double{});
    case DType::s8: return visit(std::int8_t{});
    case DType::u8: return visit(std::uint8_t{});
    case DType::i32: return visit(std::int32_t{});
    case DType::i64: return visit(std::int64_t{});
    case DType::boolean: return visit(bool{});
  }
}

template <class To, class From>
To cast(From value) {
  if constexpr (!std::is_arithmetic_v<From>) {
    return cast<To>(static_cast<float>(value));
  } else if constexpr (!std::is_arithmetic_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    const long double wide = std::isnan(value) ? 0 : value;
    return static_cast<To>(std::clamp<long double>(wide, Limits::min(), Limits::max()));
  } else {
    return static_cast<To>(value);
  }
}

template <class Stored>
Stored fetch(const std::byte* from) {
  if constexpr (std::is_same_v<Stored, bool>) return *from != std::byte{0};
  Stored value;
  std::memcpy(static_cast<void*>(&value), from, sizeof value);
  return value;
}

/// Each element's offset in bytes, in row-major order.
std::vector<std::int64_t> offsets_of(const Descriptor& d) {
  std::vector<std::int64_t> offsets = {0};
  for (int axis = 0; axis < d.rank(); ++axis) {
    std::vector<std::int64_t> along(d.shape()[axis]);
    Dims index = Dims::filled(d.rank(), 0);
    for (; index[axis] < std::ssize(along); ++index[axis]) {
      along[index[axis]] = d.offset_of(index) * size_of(d.dtype());
    }
    std::vector<std::int64_t> longer;
    longer.reserve(offsets.size() * along.size());
    for (const std::int64_t offset : offsets) {
      for (const std::int64_t step : along) longer.push_back(offset + step);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

template <class T>
Tensor<T> read(const Descriptor& d, const void* data) {
  if (!d) return {};
  Tensor<T> tensor(d.shape());
  if (d.size() == 0) return tensor;
  with_stored_type(d.dtype(), [&]<class Stored>(Stored) {
    std::ranges::transform(offsets_of(d), tensor.values.data(), [&](std::int64_t offset) {
      return cast<T>(fetch<Stored>(static_cast<const std::byte*>(data) + offset));
    });
  });
  return tensor;
}

template <class T>
void write(const Tensor<T>& tensor, const Plan::Result& output, void* data) {
  with_stored_type(output.descriptor.dtype(), [&]<class Stored>(Stored) {
    const T* value = tensor.values.data();
    for (const std::int64_t offset : offsets_of(output.descriptor)) {
      std::byte* const place = static_cast<std::byte*>(data) + offset;
      auto result = cast<Stored>(*value);
      if (output.accumulates) {
        if constexpr (std::is_integral_v<Stored>) {
          result = static_cast<Stored>(static_cast<std::uint64_t>(fetch<Stored>(place)) +
                                       static_cast<std::uint64_t>(result));
        } else {
          result = cast<Stored>(cast<double>(fetch<Stored>(place)) + cast<double>(*value));
        }
      }
      std::memcpy(place, &result, sizeof result);
      ++value;
    }
  });
}

template <class T>
void run(const Problem& problem, const Plan& plan, const std::function<void(Call<T>&)>& compute,
         const Arguments& arguments) {
  Call<T> call{problem, arguments.options};
  for (int i = 0; i < std::ssize(plan.inputs); ++i) {
    if (i < problem.input_count() || std::is_same_v<T, Number>) {
      call.in.push_back(read<T>(plan.inputs[i], arguments.inputs[i]));
    } else {
      call.epilogue_operands.push_back(read<Number>(plan.inputs[i], arguments.inputs[i]));
    }
  }
  for (const Problem::Result& output : problem.outputs) {
    call.out.push_back(output.spec ? Tensor<T>(output.spec->shape) : Tensor<T>());
  }
  compute(call);
  if constexpr (std::is_same_v<T, double>) {
    if (!problem.op->quantizes) apply_epilogue(call);
  }
  for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
    if (plan.outputs[i].descriptor) write(call.out[i], plan.outputs[i], arguments.outputs[i]);
  }
}

Plan any_layout_plan(const Problem& problem) {
  const auto addressable = [](const Descriptor& d) {
    return d && d.is_opaque() ? Descriptor(d.dtype(), d.shape()) : d;
  };
  Plan plan(problem);
  plan.takes_misaligned = true;
  for (Descriptor& input : plan.inputs) input = addressable(input);
  for (int i = 0; i < std::ssize(plan.outputs); ++i) {
    plan.outputs[i] = {addressable(plan.outputs[i].descriptor), problem.accumulates(i),
                       std::vector<int>(plan.inputs.size())};
    std::iota(plan.outputs[i].may_overwrite.begin(), plan.outputs[i].may_overwrite.end(), 0);
  }
  return plan;
}

bool has_floating_operand(const Problem& problem) {
  return std::ranges::any_of(
             problem.inputs,
             [](const auto& in) { return in.descriptor && is_floating(in.descriptor.dtype()); }) ||
         std::ranges::any_of(problem.outputs, [](const auto& out) {
           return out.spec && is_floating(out.spec->dtype);
         });
}

template <class T>
Number converted_from(T value, DType dtype) {
  Number result = 0;
  with_stored_type(dtype,
                   [&]<class Stored>(Stored) { result = cast<Number>(cast<Stored>(value)); });
  return result;
}

}  // namespace

Number converted(double value, DType dtype) { return converted_from(value, dtype); }
Number converted(std::int64_t value, DType dtype) { return converted_from(value, dtype); }

Kernel kernel_on_numbers(const std::string& op, std::function<void(Call<Number>&)> compute) {
  const auto plan = [compute = std::move(compute)](const Problem& problem, const std::string&) {
    const Plan layouts = any_layout_plan(problem);
    Plan result = layouts;
    result.run = [=](const Arguments& arguments) { run(problem, layouts, compute, arguments); };
    return result;
  };
  return {.name = "reference." + op, .op = op, .plan = plan, .is_reference = true, .widens = true};
}

Kernel kernel(const std::string& op, std::function<void(Real&)> real,
              std::function<void(Exact&)> exact) {
  const auto plan = [real = std::move(real), exact = std::move(exact)](const Problem& problem,
                                                                       const std::string&) {
    const Plan layouts = any_layout_plan(problem);
    Plan result = layouts;
    if (exact && !has_floating_operand(problem)) {
      result.run = [=](const Arguments& arguments) { run(problem, layouts, exact, arguments); };
    } else {
      result.run = [=](const Arguments& arguments) { run(problem, layouts, real, arguments); };
    }
    return result;
  };
  return {.name = "reference." + op, .op = op, .plan = plan, .is_reference = true, .widens = true};
}

Matrix product(const Matrix& a, const Matrix& b) { return a * b; }

BackendInfo describe() {
  return {"reference", "", {{"Eigen", text(EIGEN_MAJOR_VERSION, ".", EIGEN_MINOR_VERSION)}}};
}

}  // namespace opweave::reference
