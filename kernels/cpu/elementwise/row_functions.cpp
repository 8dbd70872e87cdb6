// Floats go through vectors; doubles and integers through plain loops. A functor is compiled for
// whole vectors only, which halves the code: the end of a row is copied into a padded one.

#include "kernels/cpu/elementwise/row_functions.hpp"

#include <utility>

#include "kernels/common/scalar_math.hpp"
#include "kernels/cpu/elementwise/integer_rows.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise/row_functions.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/simd/vector_functions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

#include "kernels/common/functors.inc"

constexpr int kMaxInputs = kMostSummands;

/// Finishes the elements from `begin` on, which are fewer than a vector.
HWY_NOINLINE void finish_row(RowFunction function, int inputs, void* const* rows,
                             std::int64_t begin, std::int64_t end, const Scalars& scalars) {
  const Part part{static_cast<std::size_t>(end - begin)};
  std::array<std::array<float, kLanes>, 1 + kMaxInputs> padded;
  std::array<void*, 1 + kMaxInputs> padded_rows = {padded[0].data()};
  for (int i = 1; i <= inputs; ++i) {
    // Ones keep every function on its fast path.
    Whole().store(part.load_or(1, static_cast<const float*>(rows[i]) + begin), padded[i].data());
    padded_rows[i] = padded[i].data();
  }
  function(padded_rows.data(), kLanes, scalars);
  part.store(Whole().load(padded[0].data()), static_cast<float*>(rows[0]) + begin);
}

/// The activations that networks spend the most time in.
template <class Functor>
constexpr bool has_long_formula(Functor /*functor*/) {
  if constexpr (requires { Functor::kName; }) {
    const std::string_view name = Functor::kName;
    return name.starts_with("gelu") || name.starts_with("silu") || name == "sigmoid" ||
           name == "tanh" || name == "exp" || name == "erf";
  }
  return false;
}

template <class Functor, int... kInput>
HWY_FLATTEN void vector_row(void* const* rows, std::int64_t count, const Scalars& given) {
  static_assert(sizeof...(kInput) <= kMaxInputs);
  // Local copies, which the stores cannot alias.
  const Scalars scalars = given;
  auto* const out = static_cast<float*>(rows[0]);
  const std::array<const float*, sizeof...(kInput)> in = {
      static_cast<const float*>(rows[1 + kInput])...};
  std::int64_t i = 0;
  if constexpr (has_long_formula(Functor())) {
    // One vector's steps wait for each other, so the compiler is given four to interleave.
    for (; i + (4 * kLanes) <= count; i += 4 * kLanes) {
      Vector results[4];
      HWY_UNROLL(4)
      for (std::int64_t v = 0, at = i; v < 4; ++v, at += kLanes) {
        fetch_ahead(in[0] + at);
        fetch_ahead(out + at);
        results[v] = Functor::apply(scalars.data(), Whole().load(in[kInput] + at)...);
      }
      for (int v = 0; v < 4; ++v) Whole().store(results[v], out + i + (v * kLanes));
    }
  }
  for (; i + kLanes <= count; i += kLanes) {
    fetch_ahead(in[0] + i);
    fetch_ahead(out + i);
    Whole().store(Functor::apply(scalars.data(), Whole().load(in[kInput] + i)...), out + i);
  }
  if (i < count) finish_row(vector_row<Functor, kInput...>, in.size(), rows, i, count, given);
}

RowFunction find_vector_row(std::string_view name) {
  RowFunction found = nullptr;
  for_each_functor([&]<class Functor>(Functor) {
    if constexpr (Functor::kTakes != Takes::integers) {
      [&]<int... kInput>(std::integer_sequence<int, kInput...>) {
        if (name == Functor::kName) found = vector_row<Functor, kInput...>;
      }(std::make_integer_sequence<int, Functor::kInputs>());
    }
  });
  return found;
}

struct Sum {
  template <class... Vectors>
  static Vector apply(const double* /*scalars*/, Vectors... terms) {
    return (... + terms);
  }
};

template <int... kInput>
RowFunction sum_of(int inputs) {
  if constexpr (sizeof...(kInput) < kMostSummands) {
    if (inputs > int{sizeof...(kInput)}) return sum_of<kInput..., int{sizeof...(kInput)}>(inputs);
  }
  return vector_row<Sum, kInput...>;
}

RowFunction find_sum(int inputs) { return sum_of<0>(inputs); }

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(find_vector_row);
HWY_EXPORT(find_sum);

namespace scalar {
namespace {

#include "kernels/common/functors.inc"  // NOLINT(readability-duplicate-include): now for scalars

template <class Functor, class T, int... kInput>
void scalar_row(void* const* rows, std::int64_t count, const Scalars& scalars) {
  for (std::int64_t i = 0; i < count; ++i) {
    static_cast<T*>(rows[0])[i] =
        Functor::apply(scalars.data(), static_cast<const T*>(rows[1 + kInput])[i]...);
  }
}

RowFunction find_scalar_row(std::string_view name, Domain domain) {
  RowFunction found = nullptr;
  for_each_functor([&]<class Functor>(Functor) {
    if (name != Functor::kName) return;
    [&]<int... kInput>(std::integer_sequence<int, kInput...>) {
      if constexpr (Functor::kTakes != Takes::integers) {
        if (domain == Domain::f64) found = scalar_row<Functor, double, kInput...>;
      }
      if constexpr (Functor::kTakes != Takes::floats) {
        if (domain == Domain::i64) found = scalar_row<Functor, std::int64_t, kInput...>;
      }
    }(std::make_integer_sequence<int, Functor::kInputs>());
  });
  return found;
}

}  // namespace
}  // namespace scalar

RowFunction find_row_function(std::string_view name, Domain domain) {
  if (domain == Domain::i64) {
    if (const RowFunction row = find_integer_row(name, Element::i64, Element::i64)) return row;
  }
  return domain == Domain::f32 ? HWY_DYNAMIC_DISPATCH(find_vector_row)(name)
                               : scalar::find_scalar_row(name, domain);
}

RowFunction sum_row_function(int inputs) { return HWY_DYNAMIC_DISPATCH(find_sum)(inputs); }

}  // namespace opweave::kernels
#endif
