#include "opweave/invoke.hpp"
#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

class Errors : public ::testing::Test {
 protected:
  void TearDown() override { EXPECT_TRUE(holds(out_, Floats(6, 7))) << "the destination changed"; }

  Array x_ = iota({2, 3});
  Array out_ = full({2, 3}, 7);
};

TEST_F(Errors, WrongShapes) {
  EXPECT_TRUE(fails([&] { add(x_, iota({4}), into(out_)); }, ErrorCode::shape,
                    {"add: b has shape [4]", "[2, 3]"}));
  EXPECT_TRUE(fails([&] { relu(iota({3, 2}), into(out_)); }, ErrorCode::shape,
                    {"relu: out has shape [2, 3], expected [3, 2]"}));
  EXPECT_TRUE(fails([&] { matmul(x_, x_, into(out_)); }, ErrorCode::shape,
                    {"matmul: b has shape [2, 3], expected 3"}));
  EXPECT_TRUE(fails([&] { conv(iota({1, 4, 5, 5}), iota({2, 3, 3, 3})); }, ErrorCode::shape,
                    {"conv: weights", "4 channels"}));
  EXPECT_TRUE(fails([&] { conv(iota({1, 1, 2}), iota({1, 1, 3})); }, ErrorCode::shape,
                    {"conv: x", "window's 3"}));
  EXPECT_TRUE(fails([&] { concat(std::array{x_, iota({1, 2})}); }, ErrorCode::shape,
                    {"concat: arrays[1]"}));
  EXPECT_TRUE(fails([&] { matmul(x_, iota({3, 3}), into(out_), Epilogue().add(iota({2}))); },
                    ErrorCode::shape, {"matmul: epilogue[0]"}));
}

TEST_F(Errors, WrongDtypes) {
  EXPECT_TRUE(fails([&] { add(x_, x_.astype(DType::f64), into(out_)); }, ErrorCode::dtype,
                    {"add: b has dtype f64, expected f32"}));
  EXPECT_TRUE(fails([&] { relu(x_.astype(DType::bf16), into(out_)); }, ErrorCode::dtype,
                    {"relu: out has dtype f32, expected bf16"}));
  EXPECT_TRUE(fails([&] { softmax(x_.astype(DType::i32)); }, ErrorCode::dtype,
                    {"softmax: x has dtype i32"}));
}

TEST_F(Errors, WrongDevices) {
  Floats memory(6);
  const Array on_gpu = Array::borrow(memory.data(), x_.descriptor(), {DeviceType::cuda, 1});
  EXPECT_TRUE(fails([&] { add(x_, on_gpu, into(out_)); }, ErrorCode::device,
                    {"add: b is on cuda:1, expected cpu"}));
  EXPECT_TRUE(fails([&] { relu(on_gpu, into(out_)); }, ErrorCode::device, {"relu: out is on cpu"}));
  EXPECT_TRUE(fails([&] { relu(on_gpu); }, ErrorCode::device, {"cuda:1"}))
      << "it must not run on the host";
}

TEST_F(Errors, OverflowingSizes) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 40;
  const Array one = iota({1, 1});
  EXPECT_TRUE(
      fails([&] { add(one.broadcast_to({kHuge, 1}), one.broadcast_to({1, kHuge}), into(out_)); },
            ErrorCode::overflow, {"add:", "too large"}));
  EXPECT_TRUE(fails([&] { conv(iota({1, 1, 2}), iota({1, 1, 1}), {}, {.padding = INT64_MAX}); },
                    ErrorCode::overflow, {"conv:"}));
  EXPECT_TRUE(fails([&] { conv(iota({1, 1, 2}), iota({1, 1, 3}), {}, {.dilation = INT64_MAX}); },
                    ErrorCode::overflow));
  EXPECT_TRUE(fails([&] { relu(one.broadcast_to({kHuge, 1 << 16})); }, ErrorCode::out_of_memory,
                    {"relu:"}));
}

TEST_F(Errors, DestinationsThatOverlapThemselves) {
  const Array repeated = out_.index(0, 0).broadcast_to({2, 3});
  EXPECT_TRUE(
      fails([&] { relu(x_, into(repeated)); }, ErrorCode::overlap, {"relu: out overlaps itself"}));
  const Array sliding(out_.storage(), Descriptor::strided(DType::f32, {2, 3}, {2, 1}));
  EXPECT_TRUE(fails([&] { relu(x_, add_to(sliding)); }, ErrorCode::overlap));
}

TEST_F(Errors, ReadOnlyDestinationsAlsoOnAWarmCall) {
  relu(x_, into(iota({2, 3})));
  EXPECT_TRUE(fails([&] { relu(x_, into(out_.as_read_only())); }, ErrorCode::read_only,
                    {"relu: out is read-only"}));
  EXPECT_TRUE(fails([&] { relu(x_, into(freeze(out_).transpose().transpose())); },
                    ErrorCode::read_only, {"frozen"}));
}

TEST_F(Errors, BadOptions) {
  const Array image = iota({1, 2, 4, 4});
  EXPECT_TRUE(fails([&] { softmax(x_, {2}, into(out_)); }, ErrorCode::invalid_argument,
                    {"softmax: axis is 2, expected -2 to 1"}));
  EXPECT_TRUE(fails([&] { max_pool(image, {.stride = 0}); }, ErrorCode::invalid_argument,
                    {"max_pool: stride is [0]"}));
  EXPECT_TRUE(fails([&] { max_pool(image, {.kernel = {2, 2, 2}}); }, ErrorCode::invalid_argument,
                    {"2 spatial axes"}));
  EXPECT_TRUE(
      fails([&] { avg_pool(image, {.padding = 2}); }, ErrorCode::invalid_argument, {"half"}));
  EXPECT_TRUE(fails([&] { conv(image, image, {}, {.groups = 0}); }, ErrorCode::invalid_argument,
                    {"groups"}));
  EXPECT_TRUE(fails([] { const Context context({.threads = -1}); }, ErrorCode::invalid_argument,
                    {"threads is -1"}));
}

TEST_F(Errors, BadCallsByName) {
  EXPECT_TRUE(fails([] { find_operator("reul"); }, ErrorCode::invalid_argument, {"reul"}));
  EXPECT_TRUE(fails([] { Options(find_operator("softmax")).set("axes", 1); },
                    ErrorCode::invalid_argument, {"axes", "axis"}));
  EXPECT_TRUE(fails([] { Options(find_operator("softmax")).set("axis", 0.5); },
                    ErrorCode::invalid_argument, {"an integer"}));
  EXPECT_TRUE(
      fails([&] { add(x_, {}, into(out_)); }, ErrorCode::invalid_argument, {"add: b is missing"}));
  EXPECT_TRUE(
      fails([] { concat({}); }, ErrorCode::invalid_argument, {"concat: arrays[0] is missing"}));
  const Output output = into(out_);
  Array result;
  EXPECT_TRUE(fails(
      [&] {
        invoke({find_operator("softmax"), {&x_, 1}, ConcatOptions{}, {&output, 1}}, {&result, 1});
      },
      ErrorCode::invalid_argument, {"another operator"}));
}

TEST_F(Errors, AFailingAllocatorLeavesTheDestinationAlone) {
  const FreshContext context({}, [](std::int64_t, Device) { return Storage(); });
  EXPECT_TRUE(fails([&] { relu(out_.slice(1, {.step = -1}), into(out_)); },
                    ErrorCode::out_of_memory, {"relu:"}));
}

}  // namespace
}  // namespace opweave::testing
