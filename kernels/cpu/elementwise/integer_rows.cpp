// These are plain loops over i64 values, which the compiler narrows and vectorizes for each target.

#include "kernels/cpu/elementwise/integer_rows.hpp"

#include <algorithm>

#include "kernels/common/scalar_math.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise/integer_rows.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::scalar::HWY_NAMESPACE {
namespace {

#include "kernels/common/functors.inc"

constexpr std::string_view kArithmetic[] = {"add",     "sub",         "mul",        "minimum",
                                            "maximum", "bitwise_and", "bitwise_or", "bitwise_xor"};
constexpr std::string_view kPredicates[] = {"equal",       "not_equal",  "less",
                                            "less_equal",  "greater",    "greater_equal",
                                            "logical_and", "logical_or", "logical_xor"};

/// Any byte but 0 is true, so a bool is read as a byte.
template <class Functor, class In, class Out>
HWY_FLATTEN void integer_row(void* const* rows, std::int64_t count, const Scalars& /*scalars*/) {
  using Stored = std::conditional_t<std::is_same_v<In, bool>, std::uint8_t, In>;
  // A predicate's result is the same in any type that holds its inputs.
  using Value = std::conditional_t<std::is_same_v<Out, bool>, Stored, std::int64_t>;
  auto* const out = static_cast<Out*>(rows[0]);
  const auto* const a = static_cast<const Stored*>(rows[1]);
  const auto* const b = static_cast<const Stored*>(rows[2]);
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    out[i] = static_cast<Out>(
        Functor::template apply<Value>(nullptr, static_cast<In>(a[i]), static_cast<In>(b[i])));
  }
}

template <class In>
RowFunction find_for(std::string_view name, bool gives_bools) {
  RowFunction found = nullptr;
  for_each_functor([&]<class Functor>(Functor) {
    if constexpr (std::ranges::count(kArithmetic, Functor::kName) > 0) {
      if (name == Functor::kName && gives_bools == std::is_same_v<In, bool>)
        found = integer_row<Functor, In, In>;
    } else if constexpr (std::ranges::count(kPredicates, Functor::kName) > 0) {
      if (name == Functor::kName && gives_bools) found = integer_row<Functor, In, bool>;
    }
  });
  return found;
}

}  // namespace
}  // namespace opweave::kernels::scalar::HWY_NAMESPACE

namespace opweave::kernels::HWY_NAMESPACE {
namespace {

RowFunction find_row(std::string_view name, Element inputs, bool gives_bools) {
  using scalar::HWY_NAMESPACE::find_for;
  switch (inputs) {
    case Element::s8: return find_for<std::int8_t>(name, gives_bools);
    case Element::u8: return find_for<std::uint8_t>(name, gives_bools);
    case Element::i32: return find_for<std::int32_t>(name, gives_bools);
    case Element::i64: return find_for<std::int64_t>(name, gives_bools);
    case Element::boolean: return find_for<bool>(name, gives_bools);
    default: return nullptr;
  }
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(find_row);

RowFunction find_integer_row(std::string_view name, Element inputs, Element output) {
  if (output != inputs && output != Element::boolean) return nullptr;
  return HWY_DYNAMIC_DISPATCH(find_row)(name, inputs, output == Element::boolean);
}

}  // namespace opweave::kernels
#endif
