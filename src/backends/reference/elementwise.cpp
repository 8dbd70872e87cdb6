#include "backends/reference/elementwise.hpp"

#include <functional>

namespace opweave::reference {
namespace {

constexpr auto kRelu = []<class T>(T x) { return x < 0 ? T{0} : x; };

/// `out` may be an input.
template <class Function, class T, class... Inputs>
void map(Tensor<T>& out, const Function& function, const Inputs&... in) {
  for_each_index(out.shape, [&](const Dims& index) { out[index] = function(in[index]...); });
}

template <class Function>
Kernel unary(const std::string& op, Function function) {
  return kernel_for_all_dtypes(op, [=](auto& call) { map(call.out[0], function, call.in[0]); });
}

template <class Function>
Kernel binary(const std::string& op, Function function) {
  return kernel_for_all_dtypes(
      op, [=](auto& call) { map(call.out[0], function, call.in[0], call.in[1]); });
}

}  // namespace

void apply_epilogue(Real& call) {
  Tensor<double>& y = call.out[0];
  for (const auto& [function, operand] : call.problem.epilogue) {
    switch (function) {
      case Epilogue::Function::add: map(y, std::plus(), y, call.in[operand]); break;
      case Epilogue::Function::mul: map(y, std::multiplies(), y, call.in[operand]); break;
      case Epilogue::Function::relu: map(y, kRelu, y); break;
    }
  }
}

void add_elementwise_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(unary("relu", kRelu));
  kernels.push_back(binary("add", std::plus()));
  kernels.push_back(binary("mul", std::multiplies()));
}

}  // namespace opweave::reference
