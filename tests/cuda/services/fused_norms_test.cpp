// The launches that norms take with a residual and an activation, and the graphs in which engines
// find those. The conformance matrix checks what they compute.

#include "cuda/emulation/machine.hpp"
#include "opweave/ops/add_norm.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

using ::testing::ElementsAre;

constexpr Device kGpu{DeviceType::cuda};

Array on_gpu(const Shape& shape, unsigned seed, std::string_view layout = "row_major") {
  return noise(shape, seed).astype(DType::bf16).to_layout(layout).to(kGpu);
}

std::int64_t launches_of(const std::function<void()>& call) {
  const std::int64_t before = emulation::machine().launches;
  call();
  return emulation::machine().launches - before;
}

TEST(FusedNorms, AResidualAndAnActivationCostNoLaunchAndNoWorkspace) {
  const Array statistic = abs(on_gpu({16}, 2));
  using Norm = std::function<void(const Array&, const Epilogue&)>;
  const Norm norms[] = {
      [&](auto& x, auto& then) { batch_norm(x, statistic, statistic, {}, {}, {}, {}, then); },
      [](auto& x, auto& then) { batch_norm_training(x, {}, {}, {}, {}, {}, {}, then); },
      [](auto& x, auto& then) { group_norm(x, {}, {}, {.groups = 2}, {}, then); },
      [](auto& x, auto& then) { layer_norm(x, {}, {}, {}, {}, then); },
      [](auto& x, auto& then) { rms_norm(x, {}, {}, {}, then); }};
  for (const char* layout : {"row_major", "channels_last"}) {
    const Array x = on_gpu({2, 16, 3, 8}, 0, layout);
    const Array residual = on_gpu(x.shape(), 1, layout);
    for (const Norm& norm : norms) {
      const auto plain = [&] { norm(x, Epilogue()); };
      for (const char* activation : {"relu", "relu6", "silu", "gelu"}) {
        const auto fused = [&] { norm(x, Epilogue().add(residual).then(activation)); };
        EXPECT_EQ(launches_of(fused), launches_of(plain)) << to_string(explain(fused));
        EXPECT_EQ(explain(fused).scratch, explain(plain).scratch);
      }
    }
  }
}

TEST(FusedNorms, AnyOtherEpilogueReadsTheHalfType) {
  const Array x = on_gpu({64, 64}, 0);
  const auto call = [&] { layer_norm(x, {}, {}, {}, {}, Epilogue().mul(x).then("sin")); };
  EXPECT_LT(explain(call).scratch, 3 * x.size());
}

TEST(FusedNorms, AddingFirstIsOneLaunchAndGivesTheBitsOfTwoCalls) {
  for (const std::int64_t width : {768, 1031}) {
    const Array x = on_gpu({3, width}, 0);
    const Array residual = on_gpu(x.shape(), 1);
    const Array sum = add(x, residual);
    AddedAndNormalized<Array> fused;
    EXPECT_EQ(launches_of([&] { fused = add_layer_norm(x, residual); }), 1);
    EXPECT_TRUE(holds(fused.sum, sum.to_vector()));
    EXPECT_TRUE(holds(fused.result, layer_norm(sum).to_vector()));
    EXPECT_EQ(launches_of([&] { fused = add_rms_norm(x, residual); }), 1);
    EXPECT_TRUE(holds(fused.result, rms_norm(sum).to_vector()));
  }
}

/// The steps of a function of two bf16 images on a GPU, whose result must be the CPU's.
std::vector<std::string> steps_of(const std::function<Array(const Array&, const Array&)>& body) {
  const Graph graph{
      .inputs = {{"x", DType::bf16}, {"y", DType::bf16}},
      .body = [&](const NamedArrays& a) { return std::vector{body(a.at("x"), a.at("y"))}; }};
  const Array x = on_gpu({2, 4, 8, 8}, 0);
  const Array y = on_gpu(x.shape(), 1);
  Engine engine(graph, {.device = kGpu});
  const NamedArrays inputs = {{"x", x}, {"y", y}};
  EXPECT_TRUE(is_close(engine.run(inputs)[0], body(x.to(Device{}), y.to(Device{})), 0.02));
  std::vector<std::string> steps;
  for (const EngineReport::Step& step : engine.explain(inputs).steps)
    steps.push_back(step.operation);
  return steps;
}

TEST(FusedNorms, AnEngineJoinsAResidualAndAnActivationToANormOfAHalfType) {
  EXPECT_THAT(steps_of([](auto& x, auto& y) { return relu(add(y, batch_norm_training(x))); }),
              ElementsAre("batch_norm_training+add+relu"));
  EXPECT_THAT(steps_of([](auto& x, auto&) { return silu(group_norm(x)); }),
              ElementsAre("group_norm+silu"));
}

TEST(FusedNorms, AnEngineJoinsAnAdditionToTheNormAfterIt) {
  EXPECT_THAT(steps_of([](auto& x, auto& y) { return gelu(layer_norm(add(x, y))); }),
              ElementsAre("add_layer_norm+gelu"));
  const auto sum_is_read_later = [](const Array& x, const Array& y) {
    const Array sum = add(x, y);
    return matmul(rms_norm(sum), sum);
  };
  EXPECT_THAT(steps_of(sum_is_read_later), ElementsAre("add_rms_norm", "matmul"));
  const auto sum_is_read_earlier = [](const Array& x, const Array& y) {
    const Array sum = add(x, y);
    const Array weights = softmax(sum);
    return matmul(weights, layer_norm(sum));
  };
  EXPECT_THAT(steps_of(sum_is_read_earlier), ElementsAre("add_layer_norm", "softmax", "matmul"));
}

TEST(FusedNorms, AnAdditionStaysApartIfItBroadcastsOrTheNormNeedsWhatFollowsFromIt) {
  const auto broadcasts = [](const Array& x, const Array& y) {
    return layer_norm(add(x, sum(y, {.axes = Dims{0}})));
  };
  EXPECT_THAT(steps_of(broadcasts), ElementsAre("sum", "add", "layer_norm"));
  const auto scales_by_its_input = [](const Array& x, const Array& y) {
    const Array total = add(x, y);
    return rms_norm(total, mean(total, {.axes = Dims{0, 1, 2}}));
  };
  EXPECT_THAT(steps_of(scales_by_its_input), ElementsAre("add", "mean", "rms_norm"));
}

}  // namespace
}  // namespace opweave::testing
