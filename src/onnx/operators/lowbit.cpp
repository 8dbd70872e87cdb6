// The operators on weights of a few bits. Where a file's packing is that of `lowbit_linear`, its
// bytes are used as they are. Any other packing is converted by ordinary calls on constants, which
// the engine folds.

#include "opweave/ops/lowbit.hpp"

#include <bit>

#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/indexing.hpp"
#include "opweave/ops/matmul.hpp"
#include "opweave/ops/movement.hpp"
#include "quantized.hpp"

namespace opweave::onnx {
namespace {

constexpr std::int64_t kInt8Accuracy = 4;

/// The first `count` values that are packed along the last axis of `bytes`, lowest bits first.
Array unpack(const Array& bytes, std::int64_t bits, std::int64_t count) {
  if (bytes.dtype() != DType::u8)
    fail(ErrorCode::dtype, "packed values have dtype ", bytes.dtype(), ", expected u8");
  Results fields;
  for (std::int64_t shift = 0; shift < 8; shift += bits) {
    fields.push_back(bitwise_and(div(bytes, scalar_like(bytes, 1 << shift)),
                                 scalar_like(bytes, (1 << bits) - 1)));
  }
  Shape shape = bytes.shape();
  shape.back() *= 8 / bits;
  return stacked(fields, bytes.rank()).reshape(shape).slice(-1, {0, count});
}

/// A matrix of values below 16, with two in each byte.
Array pack_pairs(Array codes) {
  if (codes.shape()[1] % 2 != 0) codes = pad(codes, {.before = {0}, .after = {1}});
  return add(codes.slice(1, {.step = 2}),
             mul(codes.slice(1, {.start = 1, .step = 2}), scalar_like(codes, 16)));
}

std::int64_t bits_of(const Call& c) {
  const std::int64_t bits = c.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) refuse("a weight of ", bits, " bits");
  return bits;
}

bool is_group_size(std::int64_t size) {
  return size >= 16 && std::has_single_bit(static_cast<std::uint64_t>(size));
}

/// Weights from rows of packed unsigned codes. `zero_points` is packed in the same way, or
/// floating.
LowBitWeights<Array> from_packed(const Array& rows, const Array& scales, const Array& zero_points,
                                 std::int64_t bits) {
  LowBitWeights<Array> w{rows, scales};
  if (zero_points) {
    w.zero_points =
        is_floating(zero_points.dtype()) || bits == 8
            ? zero_points
            : unpack(zero_points.reshape({rows.shape()[0], -1}), bits, scales.shape()[1]);
    w.zero_points = w.zero_points.reshape(scales.shape());
  }
  if (bits != 2) return w;
  // No kernel reads 2 bits, so those codes are stored in 4.
  w.weights = pack_pairs(unpack(rows, bits, 4 * rows.shape()[1]));
  if (!zero_points) w.zero_points = scalar_like(rows, 2).broadcast_to(scales.shape());
  return w;
}

/// Weights from matrices of int4 or uint4, which `unpacked_input` gave.
LowBitWeights<Array> from_four_bit(const Array& values, const Array& scales,
                                   const Array& zero_points) {
  const bool is_signed = values.dtype() == DType::s8;
  const auto as_codes = [&](const Array& x) {
    return is_signed ? as(add(x, scalar_like(x, 8)), DType::u8) : x;
  };
  LowBitWeights<Array> w{pack_pairs(as_codes(values)), scales};
  if (zero_points) w.zero_points = as_codes(zero_points);
  if (!zero_points && !is_signed) w.zero_points = zero_of(DType::u8).broadcast_to(scales.shape());
  return w;
}

Results multiply_n_bits(const Call& c) {
  enum : std::uint8_t { kX, kWeights, kScales, kZeroPoints, kGroupIndices, kBias };
  if (c.has(kGroupIndices)) refuse("g_idx");
  if (c.flag("weight_prepacked")) refuse("weight_prepacked");
  const std::int64_t rows = bounded("N", c.required<std::int64_t>("N"), 1);
  const std::int64_t depth = bounded("K", c.required<std::int64_t>("K"), 1);
  const std::int64_t block = bounded("block_size", c.required<std::int64_t>("block_size"), 16);
  if (const Size given = sizes_of(c.ranked(kX, 1)).back(); given != depth)
    fail(ErrorCode::shape, "A has ", given, " elements on its last axis, expected K, ", depth);
  const std::int64_t bits = bits_of(c);
  const std::int64_t groups = (depth + block - 1) / block;
  const auto [weights, scales, zero_points] =
      from_packed(c[kWeights].reshape({rows, groups * block * bits / 8}),
                  c[kScales].reshape({rows, groups}), c.optional(kZeroPoints), bits);
  return {lowbit_linear(
      c[kX], weights, scales, zero_points, c.optional(kBias),
      {std::max<std::int64_t>(bits, 4), block, c.integer("accuracy_level", 0) == kInt8Accuracy})};
}

Results multiply_dequantized(const Call& c) {
  const Call source{c.opset, c.attributes, c.inputs.subspan(1), c.outputs, c.scope};
  const Array values = unpacked_input(source, 0);
  const std::int64_t block = c.integer("block_size", 0);
  if (values && values.rank() == 2 && is_group_size(block) && c.integer("output_dtype", 0) == 0 &&
      checked_axis(c.integer("axis", 1), 2) == 0 && source[1].rank() == 2 && source[1].size() > 1) {
    const Array zero_points = unpacked_input(source, 2);
    const LowBitWeights<Array> w = from_four_bit(values.transpose(), source[1].transpose(),
                                                 zero_points ? zero_points.transpose() : Array());
    if (const Size given = sizes_of(c.ranked(0, 1)).back(); given != values.shape()[0])
      fail(ErrorCode::shape, "A has ", given, " elements on its last axis, expected ",
           values.shape()[0]);
    return {lowbit_linear(c[0], w.weights, w.scales, w.zero_points, {}, {4, block})};
  }
  return {matmul(c[0], operators().at("DequantizeLinear")(source)[0])};
}

/// GatherBlockQuantized's inputs.
enum : std::uint8_t { kData, kIndices, kScales, kZeroPoints };

/// For a matrix with its blocks along the rows, which stays packed.
Array look_up_rows(const Call& c, const Array& indices, const Shape& shape, std::int64_t block) {
  const std::optional<FourBitType> type = c.find<FourBitType>(four_bit_attribute(kData));
  const std::int64_t bits = type ? 4 : bits_of(c);
  LowBitWeights<Array> w =
      type ? from_four_bit(unpacked_input(c, kData), c[kScales], unpacked_input(c, kZeroPoints))
           : from_packed(c[kData], c[kScales], c.optional(kZeroPoints), bits);
  if (type && !type->is_signed && shape[1] % 2 == 0) w.weights = c[kData].reshape({shape[0], -1});
  return lowbit_embedding(w.weights, indices, w.scales, w.zero_points,
                          {std::max<std::int64_t>(bits, 4), block})
      .slice(-1, {0, shape[1]});
}

/// For any other table, which the engine folds to floats.
Array dequantized_table(const Call& c, const Shape& shape, int axis, std::int64_t block) {
  Array values = unpacked_input(c, kData);
  Array zero_points = unpacked_input(c, kZeroPoints);
  const Array scales = widened(c.ranked(kScales, shape.size(), shape.size()));
  double usual_zero_point = 0;
  if (!c.find<FourBitType>(four_bit_attribute(kData))) {
    values = unpack(values, bits_of(c), shape.back());
    if (zero_points) zero_points = unpack(zero_points, bits_of(c), scales.shape().back());
    usual_zero_point = 1 << (bits_of(c) - 1);
  }
  const auto expanded = [&](const Array& x) { return for_each_position(x, values, axis, block); };
  const Array zero = zero_points ? expanded(as(zero_points, scales.dtype()))
                                 : scalar_like(scales, usual_zero_point);
  return as(mul(sub(as(values, scales.dtype()), zero), expanded(scales)), c[kScales].dtype());
}

Results gather_blocks(const Call& c) {
  const std::optional<FourBitType> type = c.find<FourBitType>(four_bit_attribute(kData));
  Shape shape = type ? type->shape : c.ranked(kData, 1).shape();
  if (!type) shape.back() *= 8 / bits_of(c);
  const int gather_axis = checked_axis(c.integer("gather_axis", 0), shape.size());
  const int quantize_axis = checked_axis(c.integer("quantize_axis", 1), shape.size());
  const std::int64_t block = bounded("block_size", c.integer("block_size", 128), 16);

  // An index that is out of range gives zeros.
  const Array given = as(c[kIndices], DType::i64);
  const Array is_valid = logical_and(greater_equal(given, scalar(-shape[gather_axis])),
                                     less(given, scalar(shape[gather_axis])));
  const Array indices = where(is_valid, given, scalar(0));
  const bool stays_packed = shape.size() == 2 && gather_axis == 0 && quantize_axis == 1 &&
                            c[kScales].shape() == Shape{shape[0], (shape[1] + block - 1) / block};
  const Array items = stays_packed ? look_up_rows(c, indices, shape, block)
                                   : index_select(dequantized_table(c, shape, quantize_axis, block),
                                                  indices, {gather_axis});
  Sizes spread = sizes_of(is_valid);
  spread.append(Sizes::filled(shape.size() - 1 - gather_axis, 1));
  return {where(reshape(is_valid, spread), items, scalar_like(items, 0))};
}

/// The values of bitsandbytes' codes: a 4-bit float, or quantiles of the normal distribution.
Array bnb_table(std::int64_t type) {
  if (type == 0) {
    const Array magnitudes = Array::from_values<float>(
        {8}, {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 1.0F / 2, 1.0F / 6, 1.0F / 4});
    return concat(Results{magnitudes, mul(magnitudes, scalar_like(magnitudes, -1))}, {0});
  }
  if (type != 1) invalid("quant_type is ", type, ", expected 0 or 1");
  return Array::from_values<float>(
      {16},
      {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
       0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1});
}

/// These codes are not evenly spaced, so no low-bit kernel reads them, and the engine holds floats.
Results multiply_bnb(const Call& c) {
  const std::int64_t rows = bounded("N", c.required<std::int64_t>("N"), 1);
  const std::int64_t depth = bounded("K", c.required<std::int64_t>("K"), 1);
  const std::int64_t block = bounded("block_size", c.required<std::int64_t>("block_size"), 16);
  // A byte has its first code in the high half.
  const Array pairs = unpack(c[1].reshape({-1, 1}), 4, 2).slice(1, {.step = -1});
  const Array codes = as(pairs.reshape({-1}).slice(0, {0, rows * depth}), DType::i32);
  const Array values = index_select(bnb_table(c.required<std::int64_t>("quant_type")), codes, {0});
  const Array scales = for_each_position(widened(c[2].reshape({-1})), values, 0, block);
  const Array weights = as(mul(values, scales), c[0].dtype()).reshape({rows, depth});
  return {c.flag("transB", true) ? linear(c[0], weights) : matmul(c[0], weights)};
}

}  // namespace

Array unpacked_input(const Call& c, std::size_t i) {
  const std::optional<FourBitType> type = c.find<FourBitType>(four_bit_attribute(i));
  if (!type) return c.optional(i);
  Array values = unpack(c.ranked(i, 1, 1), 4, type->shape.product()).reshape(type->shape);
  if (!type->is_signed) return values;
  // With its sign bit flipped, an int4 is its value plus 8.
  const Array raised = as(bitwise_xor(values, scalar_like(values, 8)), DType::s8);
  return sub(raised, scalar_like(raised, 8));
}

Converters lowbit_operators() {
  return {{"com.microsoft.GatherBlockQuantized", gather_blocks},
          {"com.microsoft.MatMulBnb4", multiply_bnb},
          {"com.microsoft.MatMulNBits", multiply_n_bits},
          {kMatMulDequantized, multiply_dequantized}};
}

}  // namespace opweave::onnx
