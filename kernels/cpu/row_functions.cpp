#include "kernels/cpu/row_functions.hpp"

#include <utility>

#include "kernels/common/scalar_math.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/row_functions.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

#include "kernels/common/functors.inc"

template <class Functor, int... kInput>
void vector_row(void* const* rows, std::int64_t count, const Scalars& given) {
  // Local copies, which the stores cannot alias.
  const Scalars scalars = given;
  auto* const out = static_cast<float*>(rows[0]);
  const std::array<const float*, sizeof...(kInput)> in = {
      static_cast<const float*>(rows[1 + kInput])...};
  for_each_vector(count, [&](std::int64_t i, auto access) {
    access.store(Functor::apply(scalars.data(), access.load(in[kInput] + i)...), out + i);
  });
}

RowFunction find_vector_row(std::string_view name) {
  RowFunction found = nullptr;
  for_each_functor([&]<class Functor>(Functor) {
    [&]<int... kInput>(std::integer_sequence<int, kInput...>) {
      if (name == Functor::kName) found = vector_row<Functor, kInput...>;
    }(std::make_integer_sequence<int, Functor::kInputs>());
  });
  return found;
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(find_vector_row);

namespace scalar {
namespace {

#include "kernels/common/functors.inc"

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
      if (domain == Domain::f64) found = scalar_row<Functor, double, kInput...>;
      if constexpr (Functor::kIntegers) {
        if (domain == Domain::i64) found = scalar_row<Functor, std::int64_t, kInput...>;
      }
    }(std::make_integer_sequence<int, Functor::kInputs>());
  });
  return found;
}

}  // namespace
}  // namespace scalar

RowFunction find_row_function(std::string_view name, Domain domain) {
  return domain == Domain::f32 ? HWY_DYNAMIC_DISPATCH(find_vector_row)(name)
                               : scalar::find_scalar_row(name, domain);
}

}  // namespace opweave::kernels
#endif
