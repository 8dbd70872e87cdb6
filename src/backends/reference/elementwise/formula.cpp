#include "backends/reference/elementwise/formula.hpp"

namespace opweave::reference {
namespace {

template <class T>
void fill(Tensor<T>& out, const Call<T>& call, Formula<T> formula) {
  Shape shape;
  for (const Tensor<T>& in : call.in) shape = *broadcast_shapes(shape, in.shape);
  std::vector<T> values(call.in.size());
  for_each_index(shape, [&](const Dims& index) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = call.in[i][index];
    const T value = formula(call, values.data());
    // Adding to zero would lose the sign of a negative zero.
    out[index] = out.shape == shape ? value : out[index] + value;
  });
}

}  // namespace

Kernel kernel_of(const Formulas& formulas) {
  const Formula<std::int64_t> exact = formulas.exact;
  std::function<void(Exact&)> for_integers;
  if (exact != nullptr) for_integers = [exact](Exact& call) { fill(call.out[0], call, exact); };
  return kernel(
      formulas.op,
      [real = formulas.real](Real& call) {
        for (std::size_t i = 0; i < real.size(); ++i) fill(call.out[i], call, real[i]);
      },
      for_integers);
}

}  // namespace opweave::reference
