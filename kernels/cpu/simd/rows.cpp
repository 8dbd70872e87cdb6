#include "kernels/cpu/simd/rows.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/rows.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, hwy::float16_t> || std::is_same_v<T, hwy::bfloat16_t>;

template <class T>
constexpr Element kHalfElement = std::is_same_v<T, hwy::float16_t> ? Element::f16 : Element::bf16;

/// Any byte but 0 is true, and reading such a byte as a bool would be undefined. So a bool is given
/// as a byte of 0 or 1, which also vectorizes better.
template <class T>
auto read(const std::byte* from) {
  if constexpr (std::is_same_v<T, bool>) {
    return std::min<std::uint8_t>(static_cast<std::uint8_t>(*from), 1);
  } else {
    T value;
    std::memcpy(static_cast<void*>(&value), from, sizeof value);
    return value;
  }
}

/// Calls `body(i, offset)`. The contiguous case has a loop of its own, which is vectorized.
template <class T, class Body>
void for_each_element(std::int64_t stride, std::int64_t count, const Body& body) {
  constexpr auto kSize = static_cast<std::int64_t>(sizeof(T));
  if (stride == kSize) {
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) body(i, i * kSize);
  } else {
    for (std::int64_t i = 0; i < count; ++i) body(i, i * stride);
  }
}

template <class T, class Value>
HWY_FLATTEN void load(const std::byte* from, std::int64_t stride, std::int64_t count,
                      void* values) {
  auto* const to = static_cast<Value*>(values);
  if (stride == 0 && count > 0) {
    const auto value = convert<Value>(read<T>(from));
    return for_each_element<Value>(sizeof(Value), count,
                                   [&](std::int64_t i, std::int64_t) { to[i] = value; });
  }
  for_each_element<T>(stride, count, [&](std::int64_t i, std::int64_t offset) {
    to[i] = convert<Value>(read<T>(from + offset));
  });
}

template <class T, class Value, bool kAccumulate>
HWY_FLATTEN void store(const void* values, std::int64_t count, std::byte* to, std::int64_t stride) {
  const auto* const from = static_cast<const std::byte*>(values);
  for_each_element<T>(stride, count, [&](std::int64_t i, std::int64_t offset) {
    const auto value = read<Value>(from + (i * sizeof(Value)));
    T result = convert<T>(value);
    if constexpr (kAccumulate && std::is_floating_point_v<T>) {
      result = static_cast<T>(read<T>(to + offset) + value);
    } else if constexpr (kAccumulate) {
      result = static_cast<T>(read<T>(to + offset) + result);
    }
    std::memcpy(to + offset, &result, sizeof result);
  });
}

// Half types go through floats in strips, so that the vector conversions serve every stride.
constexpr std::int64_t kStrip = 256;

template <class Half, class Value>
void load_half(const std::byte* from, std::int64_t stride, std::int64_t count, void* values) {
  if (std::is_same_v<Value, float> && stride == 2) {
    return widen(kHalfElement<Half>, from, count, static_cast<float*>(values));
  }
  std::array<std::uint16_t, kStrip> bits;
  std::array<float, kStrip> floats;
  for (std::int64_t at = 0; at < count; at += kStrip) {
    const std::int64_t size = std::min(kStrip, count - at);
    load<std::uint16_t, std::uint16_t>(from + (at * stride), stride, size, bits.data());
    widen(kHalfElement<Half>, bits.data(), size, floats.data());
    load<float, Value>(reinterpret_cast<const std::byte*>(floats.data()), sizeof(float), size,
                       static_cast<Value*>(values) + at);
  }
}

template <class Half, class Value, bool kAccumulate>
void store_half(const void* values, std::int64_t count, std::byte* to, std::int64_t stride) {
  if (std::is_same_v<Value, float> && stride == 2 && !kAccumulate) {
    return narrow(kHalfElement<Half>, static_cast<const float*>(values), count, to);
  }
  std::array<std::uint16_t, kStrip> bits;
  std::array<float, kStrip> floats;
  for (std::int64_t at = 0; at < count; at += kStrip) {
    const std::int64_t size = std::min(kStrip, count - at);
    if (kAccumulate) load_half<Half, float>(to + (at * stride), stride, size, floats.data());
    store<float, Value, kAccumulate>(static_cast<const Value*>(values) + at, size,
                                     reinterpret_cast<std::byte*>(floats.data()), sizeof(float));
    narrow(kHalfElement<Half>, floats.data(), size, bits.data());
    store<std::uint16_t, std::uint16_t, false>(bits.data(), size, to + (at * stride), stride);
  }
}

/// Calls `visit` with a value of the element's type and one of the domain's.
template <class Visit>
auto with_types(Element element, Domain domain, const Visit& visit) {
  const auto with_domain = [&](auto stored) {
    if (domain == Domain::f32) return visit(stored, float{});
    return domain == Domain::f64 ? visit(stored, double{}) : visit(stored, std::int64_t{});
  };
  switch (element) {
    case Element::f32: return with_domain(float{});
    case Element::f16: return with_domain(hwy::float16_t{});
    case Element::bf16: return with_domain(hwy::bfloat16_t{});
    case Element::f64: return with_domain(double{});
    case Element::s8: return with_domain(std::int8_t{});
    case Element::u8: return with_domain(std::uint8_t{});
    case Element::i32: return with_domain(std::int32_t{});
    case Element::i64: return with_domain(std::int64_t{});
    case Element::boolean: break;
  }
  return with_domain(bool{});
}

LoadRow find_loader(Element element, Domain domain) {
  return with_types(element, domain, []<class T, class Value>(T, Value) -> LoadRow {
    if constexpr (kIsHalf<T>) {
      return load_half<T, Value>;
    } else {
      return load<T, Value>;
    }
  });
}

StoreRow find_storer(Element element, Domain domain, bool accumulate) {
  return with_types(element, domain, [&]<class T, class Value>(T, Value) -> StoreRow {
    if constexpr (kIsHalf<T>) {
      return accumulate ? store_half<T, Value, true> : store_half<T, Value, false>;
    } else {
      return accumulate ? store<T, Value, true> : store<T, Value, false>;
    }
  });
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(find_loader);
HWY_EXPORT(find_storer);

LoadRow row_loader(Element element, Domain domain) {
  return HWY_DYNAMIC_DISPATCH(find_loader)(element, domain);
}

StoreRow row_storer(Element element, Domain domain, bool accumulate) {
  return HWY_DYNAMIC_DISPATCH(find_storer)(element, domain, accumulate);
}

}  // namespace opweave::kernels
#endif
