// These are plain loops, which the compiler vectorizes for each target. Integers wrap around.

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

constexpr std::string_view kArithmetic[] = {
    "add",         "sub",        "mul",         "minimum",     "maximum",
    "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not", "neg"};
constexpr std::string_view kPredicates[] = {
    "equal",         "not_equal",   "less",       "less_equal",  "greater",
    "greater_equal", "logical_and", "logical_or", "logical_xor", "logical_not"};

/// Bools are handled as bytes, of which any but 0 is true.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

template <class T>
Stored<T> normalized(Stored<T> value) {
  return std::is_same_v<T, bool> && value != 0 ? 1 : value;
}

template <class Functor, class In, class Out>
HWY_FLATTEN void integer_row(void* const* rows, std::int64_t count, const Scalars& /*scalars*/) {
  auto* const out = static_cast<Stored<Out>*>(rows[0]);
  const auto* const a = static_cast<const Stored<In>*>(rows[1]);
  const auto* const b = static_cast<const Stored<In>*>(rows[Functor::kInputs]);
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    Stored<In> result;
    if constexpr (Functor::kInputs == 1) {
      result = Functor::apply(nullptr, normalized<In>(a[i]));
    } else {
      result = Functor::apply(nullptr, normalized<In>(a[i]), normalized<In>(b[i]));
    }
    out[i] = normalized<Out>(static_cast<Stored<Out>>(result));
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
