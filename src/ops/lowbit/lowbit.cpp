#include "opweave/ops/lowbit.hpp"

#include <algorithm>
#include <bit>

#include "core/checked.hpp"
#include "ops/define.hpp"
#include "ops/lowbit/lowbit.hpp"

namespace opweave {
namespace {

/// A longer block would lose accuracy, and save little more of the time to rescale its sums.
constexpr std::int64_t kLongestActivationBlock = 128;
/// No row is as long as a group of 2^62 elements.
constexpr int kWholeRowShift = 62;

/// Without `weights`, the rows have no padding.
template <class O>
LowBitMatrix matrix_of(const Problem& p, const Descriptor& weights, std::int64_t rows,
                       std::int64_t depth) {
  const O& o = p.options<O>();
  const int shift =
      o.group_size == 0 ? kWholeRowShift : std::countr_zero<std::uint64_t>(o.group_size);
  return {.bits = static_cast<int>(o.bits),
          .is_signed = weights && weights.dtype() == DType::s8,
          .rows = rows,
          .depth = depth,
          .row_bytes = weights ? weights.shape()[1] : ceil_div(depth, 8 / o.bits),
          .group_shift = shift,
          .groups = o.group_size == 0 ? 1 : ceil_div(depth, o.group_size),
          .activation_block = std::min(std::int64_t{1} << shift, kLongestActivationBlock)};
}

template <class O>
void check_format(const Problem& p) {
  expect_lowbit_format(p.op->name, "", p.options<O>().bits, p.options<O>().group_size);
}

/// Checks the codes at input `weights`, the scales at input 2 and the zero points at input 3.
template <class O>
LowBitMatrix check_weights(const Problem& p, int weights) {
  check_format<O>(p);
  const Expect codes = Expect(p, weights).rank(2, 2).dtype({DType::u8, DType::s8});
  if (p.options<O>().bits == 4) codes.dtype({DType::u8});
  const LowBitMatrix m = lowbit_matrix(p);
  Expect(p, 2).floating().shape({m.rows, m.groups});
  Expect(p, 3).shape({m.rows, m.groups});
  if (p.has(3) && !is_floating(p.input(3).dtype()) && size_of(p.input(3).dtype()) != 1)
    Expect(p, 3).wrong_dtype("u8, s8 or a floating dtype");
  return m;
}

Specs infer_linear(const Problem& p) {
  Expect(p, 0).floating().rank(1);
  const LowBitMatrix m = check_weights<LowBitLinearOptions>(p, 1);
  const std::int64_t per_byte = 8 / m.bits;
  const std::int64_t least = ceil_div(m.depth, per_byte);
  const std::int64_t group_size = p.options<LowBitLinearOptions>().group_size;
  const std::int64_t most = std::max(least, checked_mul(m.groups, group_size / per_byte));
  if (m.row_bytes < least || m.row_bytes > most) {
    Expect(p, 1).wrong_shape("rows of ", least, most > least ? text(" to ", most) : "",
                             " bytes for the ", m.depth, " elements on the last axis of x");
  }
  Expect(p, 4).parameter_of(0).shape({m.rows});
  Spec result = spec_of(p.input(0));
  result.shape.back() = m.rows;
  return {result};
}

Specs infer_embedding(const Problem& p) {
  const LowBitMatrix m = check_weights<LowBitEmbeddingOptions>(p, 0);
  const Expect indices = Expect(p, 1).dtype({DType::i32, DType::i64}).rank(0, kMaxRank - 1);
  if (m.rows == 0 && p.input(1).size() > 0) indices.wrong_shape("no indices for an empty table");
  return {Spec{p.input(2).dtype(), lowbit_selection(p).items}};
}

Specs infer_quantize(const Problem& p) {
  check_format<LowBitQuantizeOptions>(p);
  Expect(p, 0).floating().rank(2, 2);
  const LowBitMatrix m = lowbit_matrix(p);
  const Shape groups = {m.rows, m.groups};
  Specs specs = {Spec{DType::u8, {m.rows, m.row_bytes}}, Spec{p.input(0).dtype(), groups}, {}};
  if (!p.options<LowBitQuantizeOptions>().symmetric) specs[2] = Spec{DType::u8, groups};
  return specs;
}

}  // namespace

void expect_lowbit_format(std::string_view owner, std::string_view prefix, std::int64_t bits,
                          std::int64_t group_size) {
  expect_option(owner, bits == 4 || bits == 8, text(prefix, "bits"), bits, "4 or 8");
  expect_option(
      owner,
      group_size == 0 || (group_size >= 16 && std::has_single_bit<std::uint64_t>(group_size)),
      text(prefix, "group_size"), group_size, "a power of two from 16 on, or 0 for a whole row");
}

LowBitMatrix lowbit_matrix(const Problem& p) {
  const Shape& first = p.input(0).shape();
  if (p.op->name == "lowbit_linear")
    return matrix_of<LowBitLinearOptions>(p, p.input(1), p.input(1).shape()[0], first.back());
  if (p.op->name == "lowbit_quantize")
    return matrix_of<LowBitQuantizeOptions>(p, {}, first[0], first[1]);
  const std::int64_t depth = checked_mul(first[1], 8 / p.options<LowBitEmbeddingOptions>().bits);
  return matrix_of<LowBitEmbeddingOptions>(p, p.input(0), first[0], depth);
}

bool has_int8_activations(const Problem& problem) {
  return problem.options<LowBitLinearOptions>().int8_activations ||
         problem.policy().int8_activations;
}

Selection lowbit_selection(const Problem& problem) {
  const LowBitMatrix m = lowbit_matrix(problem);
  Selection selection;
  selection.table = {m.rows, m.depth};
  selection.positions = selection.items = problem.input(1).shape();
  selection.items.push_back(m.depth);
  return selection;
}

std::vector<OpDef> lowbit_operators() {
  using L = LowBitLinearOptions;
  using E = LowBitEmbeddingOptions;
  using Q = LowBitQuantizeOptions;
  std::vector<OpDef> operators;
  operators.push_back(
      {.name = "lowbit_linear",
       .summary = "x times the transpose of 4-bit or 8-bit weights with a scale for each group, "
                  "plus a bias.",
       .inputs = {{"x"},
                  {"weights"},
                  {"scales"},
                  {"zero_points", Arity::optional},
                  {"bias", Arity::optional}},
       .outputs = {{"out"}},
       .options = schema_of(field("bits", &L::bits), field("group_size", &L::group_size),
                            field("int8_activations", &L::int8_activations)),
       .infer = infer_linear,
       .flops =
           [](const Problem& p) {
             return 2 * static_cast<double>(p.input(0).size()) *
                    static_cast<double>(p.input(1).shape()[0]);
           },
       .takes_epilogue = true});
  operators.push_back(
      {.name = "lowbit_embedding",
       .summary = "The rows of 4-bit or 8-bit weights at the indices, as floats.",
       .inputs = {{"weights"}, {"indices"}, {"scales"}, {"zero_points", Arity::optional}},
       .outputs = {{"out"}},
       .options = schema_of(field("bits", &E::bits), field("group_size", &E::group_size)),
       .infer = infer_embedding});
  operators.push_back(
      {.name = "lowbit_quantize",
       .summary = "Rounds a matrix to 4-bit or 8-bit weights with a scale for each group.",
       .inputs = {{"x"}},
       .outputs = {{"weights"}, {"scales"}, {"zero_points", Arity::optional}},
       .options = schema_of(field("bits", &Q::bits), field("group_size", &Q::group_size),
                            field("symmetric", &Q::symmetric)),
       .infer = infer_quantize});
  return operators;
}

Array lowbit_linear(const Array& x, const Array& weights, const Array& scales,
                    const Array& zero_points, const Array& bias, const LowBitLinearOptions& options,
                    const Output& out, const Epilogue& epilogue) {
  return call<"lowbit_linear">({x, weights, scales, zero_points, bias}, options, out, &epilogue);
}

Array lowbit_embedding(const Array& weights, const Array& indices, const Array& scales,
                       const Array& zero_points, const LowBitEmbeddingOptions& options,
                       const Output& out) {
  return call<"lowbit_embedding">({weights, indices, scales, zero_points}, options, out);
}

LowBitWeights<Array> lowbit_quantize(const Array& x, const LowBitQuantizeOptions& options,
                                     const LowBitWeights<Output>& out) {
  const auto [weights, scales, zero_points] =
      call_for_all<"lowbit_quantize">({x}, options, {out.weights, out.scales, out.zero_points});
  return {weights, scales, zero_points};
}

}  // namespace opweave
