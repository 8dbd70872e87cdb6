// cuBLASLt's algorithms as candidates of the plan cache. These tests steer the emulated library, so
// they do not run on a GPU.

#include <map>

#include "cuda/emulation/cublaslt.hpp"
#include "cuda/emulation/machine.hpp"
#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

using emulation::cublaslt, emulation::machine, emulation::Tile;
using ::testing::HasSubstr;

constexpr Device kGpu{DeviceType::cuda};
constexpr std::int64_t kSide = 32;
constexpr std::int64_t kResultBytes = kSide * kSide * 4;

struct MemoryStore : Store {
  std::optional<std::string> load(const std::string& name) override {
    return entries.contains(name) ? std::optional(entries[name]) : std::nullopt;
  }
  void save(const std::string& name, std::string_view bytes) override { entries[name] = bytes; }

  std::map<std::string, std::string> entries;
};

class Algorithms : public ::testing::Test {
 protected:
  Algorithms() {
    plan_cache::clear();
    cublaslt().seconds.clear();
  }

  Explanation explained() const {
    return explain([&] { matmul(a, b, into(y)); });
  }

  /// The algorithm that computes the product, rightly.
  Tile run() const {
    cublaslt().last_run = {};
    EXPECT_TRUE(holds(matmul(a, b, into(y)), Floats(y.size(), 2 * emulation::kLongSum)));
    return cublaslt().last_run;
  }

  static void make_fastest(Tile fastest) {
    for (const Tile tile : {Tile::four_parts, Tile::two_parts, Tile::tensor, Tile::plain})
      cublaslt().seconds[tile] = tile == fastest ? 1e-3 : 2e-3;
  }

  /// Our own kernel takes no time on the emulated clock.
  const Policy tuning = {.only = {"cublaslt"}, .tune = true, .tune_budget = 1000};
  const Array a = full({kSide, emulation::kLongSum}, 1).to(kGpu);
  const Array b = full({emulation::kLongSum, kSide}, 2).to(kGpu);
  const Array y = Array::empty({DType::f32, {kSide, kSide}}, kGpu);
};

TEST_F(Algorithms, TheGuessIsTheFirstThatSumsInF32AndIsNamedByItsConfiguration) {
  const FreshContext context({.deterministic = true});
  EXPECT_EQ(run(), Tile::four_parts);
  EXPECT_EQ(explained().kernel, "cublaslt.matmul/algo0.tile2.split4.reduction2.workspace16384");
}

TEST_F(Algorithms, TuningKeepsTheOneThatEventsSayIsFastest) {
  for (const Tile fastest : {Tile::four_parts, Tile::two_parts, Tile::plain}) {
    plan_cache::clear();
    make_fastest(fastest);
    const FreshContext context(tuning);
    EXPECT_EQ(run(), fastest);
    ASSERT_EQ(explained().timings.size(), 3);
    EXPECT_NEAR(explained().timings.front().seconds, 1e-3, 1e-5);
  }
}

TEST_F(Algorithms, TheDecisionPassesThroughTheStore) {
  const auto store = std::make_shared<MemoryStore>();
  make_fastest(Tile::two_parts);
  {
    const FreshContext context(tuning, {}, store);
    run();
  }
  plan_cache::clear();
  make_fastest(Tile::plain);
  const FreshContext context({.only = tuning.only}, {}, store);
  EXPECT_EQ(run(), Tile::two_parts);
  EXPECT_EQ(std::pair(stats().disk_hits, stats().tunings), std::pair(1L, 0L));
}

TEST_F(Algorithms, TheWorkspaceLimitExcludesThoseThatNeedMore) {
  for (const auto& [limit, expected] : {std::pair(5 * kResultBytes, Tile::four_parts),
                                        {3 * kResultBytes, Tile::two_parts},
                                        {2 * kResultBytes, Tile::plain},
                                        {0, Tile::plain}}) {
    const FreshContext context({.workspace_limit = limit});
    EXPECT_EQ(run(), expected);
    EXPECT_LE(explained().workspace, limit);
  }
}

TEST_F(Algorithms, LackOfMemoryForTheWorkspaceMovesOnToTheNext) {
  for (const auto& [room, expected] :
       {std::pair(3 * kResultBytes, Tile::two_parts), {kResultBytes, Tile::plain}}) {
    plan_cache::clear();
    const FreshContext context({}, [room](std::int64_t bytes, Device device) {
      return device == kGpu && bytes > room ? Storage() : Storage::allocate(bytes, device);
    });
    EXPECT_EQ(run(), expected);
  }
}

TEST_F(Algorithms, OnlyThePolicyLetsF32BeRounded) {
  const float fine = 1 + 0x1p-9F + 0x1p-20F;
  const Array x = full({4, 4}, fine).to(kGpu);
  const Array quarters = full({4, 4}, 0.25).to(kGpu);
  for (const auto& [precision, expected] :
       {std::pair(Precision::f32, fine), {Precision::tf32, 1 + 0x1p-9F}, {Precision::bf16, 1}}) {
    const FreshContext context({.precision = precision});
    EXPECT_TRUE(holds(matmul(x, quarters), Floats(16, expected)));
  }
}

TEST_F(Algorithms, SuitTheAlignmentOfEveryOperand) {
  const Array matrix = full({8, 8}, 1).astype(DType::f16).to(kGpu);
  const Array pool = full({72}, 1).astype(DType::f16).to(kGpu);
  for (const std::int64_t start : {8, 4, 1}) {
    const Array shifted = pool.slice(0, {start, start + 64}).reshape({8, 8});
    const Array out = Array::empty(pool.descriptor(), kGpu).slice(0, {start, start + 64});
    const std::function<void()> calls[] = {
        [&] { matmul(shifted, matrix); }, [&] { matmul(matrix, shifted); },
        [&] { matmul(matrix, matrix, into(out.reshape({8, 8}))); },
        [&] { matmul(matrix, matrix, {}, Epilogue().add(shifted)); }};
    for (const auto& call : calls) {
      const FreshContext context({.strict = true, .only = {"cublaslt"}});
      EXPECT_THAT(explain(call).kernel, HasSubstr(start == 8 ? "tile4" : "tile5"));
      call();
    }
  }
}

TEST_F(Algorithms, NeverGetABiasOfLessThanFullAlignment) {
  const Array matrix = full({8, 8}, 1).astype(DType::f16).to(kGpu);
  const Array pool = full({16}, 1).astype(DType::f16).to(kGpu);
  const FreshContext context({.only = {"cublaslt"}});
  for (const std::int64_t start : {8, 4, 1}) {
    const auto call = [&] { return linear(matrix, matrix, pool.slice(0, {start, start + 8})); };
    EXPECT_THAT(explain(call).kernel, HasSubstr("tile4")) << "the fully aligned algorithm";
    EXPECT_TRUE(holds(call(), Floats(64, 9)));
  }
}

TEST_F(Algorithms, AreThoseOfTheCopyThatStandsForAMisalignedView) {
  const Array wide(Storage::allocate(256, kGpu), Descriptor::strided(DType::f16, {8, 6}, {8, 1}),
                   1);
  const Array matrix = Array::empty({DType::f16, {6, 8}}, kGpu);
  EXPECT_TRUE(explain([&] { matmul(wide, matrix); }).rejections.empty());
}

TEST_F(Algorithms, AWarmCallIsOneLaunchAndNeitherAllocatesNorWaits) {
  const FreshContext context;
  run();
  const auto counts = [] {
    return std::tuple(machine().allocations.load(), machine().waits.load(),
                      cublaslt().handles.load());
  };
  const auto before = counts();
  const std::int64_t enqueued = machine().enqueued;
  matmul(a, b, into(y));
  EXPECT_EQ(counts(), before);
  EXPECT_EQ(machine().enqueued, enqueued + 1);
}

TEST_F(Algorithms, LiveContextsHaveHandlesOfTheirOwnAndPassThemOn) {
  const auto use_contexts = [&](std::int64_t count) {
    std::vector<Context> contexts(count);
    for (Context& context : contexts) {
      const Context::Scope scope(context);
      run();
    }
    return cublaslt().handles.load();
  };
  const std::int64_t count = cublaslt().handles + 2;
  const std::int64_t handles = use_contexts(count);
  EXPECT_GE(handles, count);
  EXPECT_EQ(use_contexts(count), handles);
}

TEST_F(Algorithms, ANewShapeAsksTheHeuristicOnce) {
  const Array x = full({13, 7}, 1).to(kGpu);
  const std::int64_t before = cublaslt().queries;
  for (int round = 0; round < 2; ++round) {
    plan_cache::clear();
    linear(x, x);
    EXPECT_EQ(cublaslt().queries - before, 1);
  }
}

TEST_F(Algorithms, ABatchBeyondAGridsAxisTakesSeveralCalls) {
  constexpr std::int64_t kBatch = 70'000;
  const Array x = Array::from_values({kBatch, 1, 1}, counting(kBatch)).to(kGpu);
  const Array twos = full({kBatch, 1, 2}, 2).to(kGpu);
  EXPECT_THAT(explain([&] { matmul(x, twos); }).detail, HasSubstr("in 2 calls"));
  Floats expected;
  for (const float value : counting(kBatch)) expected.insert(expected.end(), 2, 2 * value);
  EXPECT_TRUE(holds(matmul(x, twos), expected));
}

// What was found about a ReLU holds for the rest of a process on that device.
TEST_F(Algorithms, ItsReluIsUsedOnlyWhereItKeepsNaN) {
  for (const int index : {0, 1}) {
    cublaslt().relu_keeps_nan = index == 1;
    const Device device{DeviceType::cuda, index};
    const Array x = Array::from_values({3, 1}, {kNaN, -1, 2}).to(device);
    const Array ones = full({1, 2}, 1).to(device);
    const auto call = [&] { return matmul(x, ones, {}, Epilogue().relu()); };
    // The first trial on this device has a batch axis that runs backwards.
    const Array flipped = full({2, 3, 64, 64}, 1).to(device).slice(0, {.step = -1});
    EXPECT_TRUE(
        holds(matmul(flipped, copy(flipped), {}, Epilogue().relu()), Floats(flipped.size(), 64)));
    EXPECT_TRUE(holds(call(), {kNaN, kNaN, 0, 0, 2, 2}));
    const Explanation explanation = explain([&] { call(); });
    EXPECT_THAT(explanation.kernel, HasSubstr("cublaslt"));
    EXPECT_EQ(explanation.detail.find("+ relu") != std::string::npos, index == 1);
  }
  cublaslt().relu_keeps_nan = false;
}

}  // namespace
}  // namespace opweave::testing
