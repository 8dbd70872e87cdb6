#include "backends/reference/index/scatter_reduce.hpp"
#include "backends/reference/tensor.hpp"
#include "ops/index/selection.hpp"

namespace opweave::reference {
namespace {

/// Calls `visit(item, place)` with each index of the items, in row-major order, and the index of
/// the table that it is paired with.
template <class T, class Visit>
void for_each_item(const Call<T>& call, const Selection& s, const Visit& visit) {
  for_each_index(s.items, [&](const Dims& item) {
    const int taken = s.per_element ? 1 : s.positions.size();
    const Dims position = s.per_element ? item : item.from(s.axis).first(taken);
    Dims place = item.first(s.axis);
    for (int i = 0; i < s.inputs; ++i) {
      const T index = call.in[s.first_input + i][position];
      const auto size = static_cast<T>(s.table[s.axis + i]);
      if (index < -size || index >= size) {
        index_out_of_range(s, i, call.problem.input_name(s.first_input + i), text(index));
      }
      place.push_back(static_cast<std::int64_t>(index < 0 ? index + size : index));
    }
    place.append(item.from(s.axis + taken));
    if (place[s.axis] != s.ignored) visit(item, place);
  });
}

double sum(double a, double b) { return a + b; }
std::int64_t sum(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}

template <class T>
void read(Call<T>& call) {
  for_each_item(call, selection_of(call.problem), [&](const Dims& item, const Dims& place) {
    call.out[0][item] = call.in[0][place];
  });
}

void read_backward(Real& call) {
  for_each_item(call, selection_of(call.problem), [&](const Dims& item, const Dims& place) {
    call.out[0][place] += call.in[0][item];
  });
}

template <class T>
void write(Call<T>& call) {
  const Selection selection = selection_of(call.problem);
  Tensor<T>& out = call.out[0] = call.in[0];
  for_each_item(call, selection, [&](const Dims& item, const Dims& place) {
    const T value = call.in[selection.source][item];
    out[place] = selection.adds ? sum(out[place], value) : value;
  });
}

void write_backward(Real& call) {
  const Selection selection = selection_of(call.problem);
  call.out[0] = call.in[0];
  for_each_item(call, selection, [&](const Dims& item, const Dims& place) {
    if (!selection.adds) call.out[0][place] = 0;
    call.out[1][item] = call.in[0][place];
  });
}

}  // namespace

void add_index_kernels(std::vector<Kernel>& kernels) {
  for (const std::string op : {"embedding", "gather", "index_select", "index"}) {
    kernels.push_back(kernel(op, read<double>, read<std::int64_t>));
    if (op != "index") kernels.push_back(kernel(op + "_backward", read_backward));
  }
  for (const std::string op : {"scatter", "index_copy", "index_add", "index_put"}) {
    kernels.push_back(kernel(op, write<double>, write<std::int64_t>));
    if (op != "index_put") kernels.push_back(kernel(op + "_backward", write_backward));
  }
  add_scatter_reduce_kernels(kernels);
}

}  // namespace opweave::reference
