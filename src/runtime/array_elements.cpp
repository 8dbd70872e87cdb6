// Numbers into arrays and out of them, and assignment to elements.

#include <cmath>
#include <cstring>
#include <utility>

#include "opweave/extend/text.hpp"
#include "opweave/graph.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/shorthands.hpp"
#include "opweave/size.hpp"
#include "runtime/call/own_calls.hpp"

namespace opweave {
namespace {

/// The least magnitude that a floating dtype rounds to infinity. The half types round from f32.
double overflow_threshold(DType dtype) {
  switch (dtype) {
    case DType::f16: return 0x1.ffep15 - 0x1p-9;
    case DType::bf16: return 0x1.ffp127 - 0x1p103;
    default: return 0x1.ffffffp127;
  }
}

bool holds(DType dtype, Scalar value) {
  if (is_floating(dtype)) {
    return dtype == DType::f64 || !std::isfinite(value.real()) ||
           std::abs(value.real()) < overflow_threshold(dtype);
  }
  if (!value.is_integer()) return false;
  switch (dtype) {
    case DType::s8: return std::in_range<std::int8_t>(value.integer());
    case DType::u8: return std::in_range<std::uint8_t>(value.integer());
    case DType::i32: return std::in_range<std::int32_t>(value.integer());
    case DType::boolean: return value.integer() == 0 || value.integer() == 1;
    default: return true;
  }
}

/// The options with which `fill` writes `value`. Unlike `fill` itself, this refuses a value that
/// would be truncated or overflow.
FillOptions filling(Scalar value, DType dtype) {
  if (!holds(dtype, value)) {
    const bool is_float_for_integer = !is_floating(dtype) && !value.is_integer();
    fail(ErrorCode::dtype, "got ", is_float_for_integer ? "the float " : "",
         value.is_integer() ? text(value.integer()) : text(value.real()),
         ", expected a value of dtype ", dtype);
  }
  if (is_floating(dtype)) return {.dtype = dtype, .value = value.real()};
  return {.dtype = dtype, .integer = value.integer()};
}

void expect_writable(const Array& array) {
  if (!array) fail(ErrorCode::invalid_argument, "assign: got no array");
  if (array.is_read_only() && !is_symbolic(array) && array.size() > 0) {
    fail(ErrorCode::read_only, "assign: the array is ", array.is_frozen() ? "frozen, and so " : "",
         "read-only");
  }
}

}  // namespace

// On a GPU, `fill` passes the value as a kernel argument. A copy from the host would block, and
// could not be captured into a CUDA graph. For the symbolic device the number stays on the CPU, to
// become a constant.
Array Array::scalar(Scalar value, DType dtype, Device device) {
  const FillOptions options = filling(value, dtype);
  Array result = empty({dtype, {}}, device.type == DeviceType::symbolic ? Device{} : device);
  if (dtype == DType::f32 && result.device() == Device{}) {
    // The usual case needs no call.
    const auto rounded = static_cast<float>(value.real());
    std::memcpy(result.data_, &rounded, sizeof rounded);
    return result;
  }
  const OwnCalls own(result.device());
  return fill(options, into(result));
}

void Array::copy_item(void* value, DType dtype) const {
  if (!*this) fail(ErrorCode::invalid_argument, "item: got no array");
  if (size() != 1) fail(ErrorCode::shape, "item: got shape ", shape(), ", expected one element");
  const Array here = device() == Device{} ? *this : to(Device{});
  const OwnCalls own;
  here.copy_out(value, dtype);
}

void Array::assign(const Array& values) const {
  expect_writable(*this);
  if (!values) fail(ErrorCode::invalid_argument, "assign: got no values");
  const bool moves = values.device() != device() && !is_symbolic(values) && !is_symbolic(*this);
  const Array source = moves ? values.to(device()) : values;
  const Sizes shape = sizes_of(*this);
  copy(sizes_of(source) == shape ? source : opweave::broadcast_to(source, shape), {dtype()},
       into(*this));
}

void Array::assign(Scalar value) const {
  expect_writable(*this);
  if (is_symbolic(*this)) return assign(scalar(value, dtype()));
  FillOptions options = filling(value, dtype());
  options.shape = shape();
  fill(options, into(*this));
}

void detail::expect_list_size(std::int64_t size, std::int64_t expected) {
  if (size != expected) {
    fail(ErrorCode::shape, "array: got a list of ", size, " items, expected ", expected,
         " as in the first list at its depth");
  }
}

}  // namespace opweave
