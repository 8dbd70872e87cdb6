// BitShift, and the operators for the integer types that are carried (see carried_integers.hpp).

#include "carried_integers.hpp"
#include "opweave/arithmetic.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/indexing.hpp"
#include "opweave/ops/unary.hpp"
#include "quantized.hpp"

namespace opweave::onnx {
namespace {

CarriedType type_of(const Call& c) {
  const std::optional<CarriedType> type = carried_type(c.required<std::int64_t>(kCarriedType));
  if (!type) invalid("the type of its result is not carried");
  return *type;
}

/// The number from `least` on that has the same low bits as the i64 `x`.
Array wrapped(const Array& x, int bits, std::int64_t least) {
  if (bits == 64) return x;
  return bitwise_and(x - scalar(least), scalar((std::int64_t{1} << bits) - 1)) + scalar(least);
}

Results wrap(const Call& c) {
  const CarriedType type = type_of(c);
  return {as(wrapped(as(c[0], DType::i64), type.bits, type.least()), type.carrier)};
}

/// A shift is a multiplication or a division by a power of two, in i64.
Results shift(const Call& c) {
  const DType dtype = c[0].dtype();
  if (is_floating(dtype)) fail(ErrorCode::dtype, "input 0 is ", dtype, ", expected integers");
  const bool is_carried = c.attributes.contains(kCarriedType);
  const int bits = is_carried ? type_of(c).bits : static_cast<int>(8 * size_of(dtype));
  const Array x = as(c[0], DType::i64);
  const Array count = as(c[1], DType::i64);
  const Array is_valid = logical_and(greater_equal(count, scalar(0)), less(count, scalar(bits)));
  const auto power = [&](const Array& exponent) {
    return pow(scalar(2), where(is_valid, exponent, scalar(0)));
  };
  c.required<std::string>("direction");
  if (c.choice("direction", {"LEFT", "RIGHT"}) == 0) {
    const Array moved = where(is_valid, x * power(count), scalar(0));
    if (is_carried) return {as(wrapped(moved, bits, type_of(c).least()), dtype)};
    const bool is_signed = dtype != DType::u8 && bits < 64;
    return {as(wrapped(moved, bits, is_signed ? -(std::int64_t{1} << (bits - 1)) : 0), dtype)};
  }
  // 2^63 is no i64, and a shift by 63 leaves only the sign anyway.
  const Array divisor = power(minimum(count, scalar(62)));
  const Array sign_only = where(less(x, scalar(0)), scalar(-1), scalar(0));
  return {as(where(logical_and(is_valid, less(count, scalar(63))),
                   div(x - remainder(x, divisor), divisor), sign_only),
             dtype)};
}

/// A scale or a zero point in a shape that broadcasts to `x`.
Array parameter_of(const Call& c, std::size_t input, const Array& x) {
  const Array& given = c[input];
  if (given.size() == 1) return given.reshape({});
  const int axis = c.axis(1);
  if (const std::int64_t size = bounded("block_size", c.integer("block_size", 0), 0); size > 0)
    return for_each_position(given, x, axis, size);
  Shape along_axis = Shape::filled(x.rank(), 1);
  along_axis[axis] = given.size();
  return given.reshape(along_axis);
}

Results quantize_carried(const Call& c) {
  const CarriedType type = type_of(c);
  if (type.bits > 16) refuse("the data type ", type.name);
  const std::int64_t code = c.integer("precision", 0);
  const DType given = code == 0 ? c[1].dtype() : dtype_from(code);
  const DType precision = is_floating(given) ? given : DType::f32;
  Array steps = round(widened(div(as(c[0], precision), as(parameter_of(c, 1, c[0]), precision))));
  if (c.has(2)) steps = steps + as(parameter_of(c, 2, c[0]), steps.dtype());
  const auto least = static_cast<double>(type.least());
  return {as(clamp(steps, {least, least + (1 << type.bits) - 1}), type.carrier)};
}

Results dequantize_carried(const Call& c) {
  const std::int64_t code = c.integer("output_dtype", 0);
  const Array steps = c.has(2) ? c[0] - parameter_of(c, 2, c[0]) : c[0];
  return {as(as(steps, DType::f32) * as(parameter_of(c, 1, c[0]), DType::f32),
             code == 0 ? c[1].dtype() : dtype_from(code))};
}

}  // namespace

Converters integer_operators() {
  return {{"BitShift", shift},
          {kDequantizeCarried, dequantize_carried},
          {kQuantizeCarried, quantize_carried},
          {kWrap, wrap}};
}

}  // namespace opweave::onnx
