// The norms at sizes that are too large for tests/cases, and on data that is hard for f32.

#include "cuda/device/like_cpu.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/ops/add_norm.hpp"
#include "opweave/opweave.hpp"
#include "support/arrays.hpp"
#include "support/cells.hpp"

namespace opweave::testing {
namespace {

using enum DType;

/// A case with every parameter, and data far from zero if it is f32.
Case case_of(const std::string& op, const Shape& shape, DType dtype) {
  const double center = dtype == f32 && op != "lrn" ? 40000 : 0;
  Case c{.op = &find_operator(op),
         .name = op,
         .inputs = {},
         .options = {},
         .epilogue = {},
         .epilogue_operands = {},
         .dtypes = {dtype},
         .forward = {}};
  c.inputs.push_back({.shape = shape, .range = {{center - 2, center + 2}}});
  const bool by_position = op == "layer_norm" || op == "rms_norm";
  const Shape parameter = {shape[by_position ? shape.size() - 1 : 1]};
  c.inputs.resize(c.op->inputs.size(), {.shape = parameter, .range = {{0.5, 2}}});
  if (op == "group_norm") c.options = {{"groups", Value(std::int64_t{2})}};
  if (op == "lrn") c.options = {{"alpha", Value(1.5)}};
  return c;
}

/// Against the reference, in row-major and channels-last.
void check(const Case& c) {
  SCOPED_TRACE(c.op->name);
  CellRunner runner(c.instance(c.dtypes[0]));
  for (const Placement placement : {Placement::plain, Placement::channels_last})
    EXPECT_TRUE(runner.run({.inputs = placement}));
}

void check_with_gradients(const Case& forward) {
  SCOPED_TRACE(text(*forward.inputs[0].shape));
  check(forward);
  Case backward = forward;
  backward.op = &find_operator(forward.op->name + "_backward");
  backward.forward = std::make_shared<Case>(forward);
  check(backward);
}

/// In packs of two types, and one by one.
void check_sizes(const std::string& op, const Shape& in_packs, const Shape& odd) {
  check_with_gradients(case_of(op, in_packs, f32));
  check_with_gradients(case_of(op, in_packs, bf16));
  check_with_gradients(case_of(op, odd, f32));
}

TEST(Norms, ManyShortRows) { check_sizes("layer_norm", {301, 48}, {301, 21}); }

TEST(Norms, RowsOfSeveralWarps) {
  check_sizes("layer_norm", {5, 2056}, {5, 1031});
  check_sizes("rms_norm", {3, 8192}, {3, 1031});
}

TEST(Norms, RowsBeyondTheRegisters) {
  check_sizes("layer_norm", {2, 16392}, {2, 16385});
  check_with_gradients(case_of("rms_norm", {17, 8200}, f16));
}

TEST(Norms, RowsThatAreStridedInChannelsLast) {
  check_sizes("layer_norm", {19, 8, 24}, {2, 3, 701});
}

TEST(Norms, ChannelsInSeveralPieces) {
  for (const char* op : {"batch_norm_training", "group_norm", "instance_norm"})
    check_sizes(op, {2, 8, 2200}, {2, 6, 1001});
  check_with_gradients(case_of("batch_norm", {2, 8, 2200}, f16));
}

TEST(Norms, ChannelsAcrossSeveralBlocks) {
  check_sizes("batch_norm_training", {9, 136, 5, 7}, {3, 262, 1, 3});
  check_sizes("group_norm", {1, 136, 264}, {2, 262, 3});
}

TEST(Norms, ResidualsAndActivationsInLongRowsAndSeveralPieces) {
  const auto in_rows = [](const Array& x, const Array& y) {
    const auto [result, sum] = add_layer_norm(x, y, {}, {}, {}, {}, Epilogue().add(y).silu());
    return add(result, sum);
  };
  const auto in_channels = [](const Array& x, const Array& y) {
    return batch_norm_training(x, {}, {}, {}, {}, {}, {}, Epilogue().add(y).relu());
  };
  for (const Shape& shape : {Shape{2, 8, 2200}, Shape{3, 2, 1031}, Shape{1, 2, 16392}}) {
    for (const char* layout : {"row_major", "channels_last"}) {
      const Array x = scrambled(shape, f32, layout);
      const Array y = sin(x);
      EXPECT_TRUE(is_like_cpu(1e-5, in_rows, x, y)) << layout;
      EXPECT_TRUE(is_like_cpu(1e-5, in_channels, x, y)) << layout;
    }
  }
}

TEST(Norms, LrnInSeveralTiles) {
  check_with_gradients(case_of("lrn", {3, 50, 37}, f16));
  Case wide = case_of("lrn", {1, 600, 5}, f32);
  wide.options.emplace_back("size", Value(std::int64_t{512}));
  check_with_gradients(wide);
}

TEST(Norms, SquaresDoNotOverflow) {
  for (const char* op : {"layer_norm", "rms_norm", "batch_norm_training", "group_norm"}) {
    Case c = case_of(op, {2, 4, 8}, f32);
    c.inputs = {{.shape = c.inputs[0].shape, .data = {3e30, -3e30}}};
    check(c);
  }
}

TEST(Norms, AnOutlierAtTheStartCostsNoAccuracy) {
  Case c = case_of("batch_norm_training", {1, 2, 20000}, f32);
  std::vector<double>& data = c.inputs[0].data;
  for (int i = 0; i < 20000; ++i) data.push_back(i == 0 ? 1000.1 : 0.1 * (i % 7));
  check(c);
}

}  // namespace
}  // namespace opweave::testing
