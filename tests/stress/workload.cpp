#include "stress/workload.hpp"

#include <unistd.h>

#include "allocation/heap.hpp"
#include "opweave/extend/text.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

constexpr std::int64_t kChannels = 16;
constexpr int kSamples = 48;
/// A refit scales both weights by one of these, and so the output by its square. An output that
/// mixed two refits would be scaled by no such square.
constexpr float kScales[] = {1, 2, 3};

Array scaled(const Array& x, float scale) { return mul(x, Array::from_values({}, {scale})); }

Array network(const Array& x, const NamedArrays& a) {
  const Array features = max_pool(relu(conv(x, a.at("filters"), {}, {.padding = 1})));
  return linear(features.permute({0, 2, 3, 1}), a.at("head"));
}

}  // namespace

class Workload::Worker {
 public:
  Worker(Workload& shared, unsigned seed)
      : shared_(shared),
        random_(seed),
        context_({.threads = 1 + pick(3),
                  .tune = pick(4) == 0,
                  .tune_budget = 0.001,
                  .cache_dir = shared.folder_.string(),
                  .cache_limit = 1 << 16},
                 [this](std::int64_t bytes, Device device) {
                   return is_flaky_ && pick(4) == 0 ? Storage() : Storage::allocate(bytes, device);
                 }),
        clone_(shared.engine_.clone()) {}

  void act() {
    const Sample& sample = shared_.samples_[pick(kSamples)];
    const int choice = pick(100);
    if (choice < 35) return run(clone_, sample);
    if (choice < 45) return run(shared_.engine_, sample);
    if (choice < 70) return accumulate_over_the_input(sample);
    if (choice < 88) return multiply_a_new_shape();
    if (choice < 92) return refit();
    if (choice < 97) return clone();
    clear();
  }

 private:
  int pick(int count) { return static_cast<int>(random_() % count); }

  /// Runs `body`, now and then with a failing heap or allocator. Gives whether it finished.
  bool attempt(const std::function<void()>& body) {
    const int fault = pick(8);
    is_flaky_ = fault == 0;
    bool finished = false;
    try {
      if (fault == 1) {
        count_allocations(body, pick(2 << pick(11)));
      } else {
        body();
      }
      finished = true;
    } catch (const Error& error) {
      // A thread also gets the error of another whose planning it waited for.
      EXPECT_EQ(error.code(), ErrorCode::out_of_memory) << error.what();
    } catch (const std::bad_alloc&) {
      EXPECT_EQ(fault, 1);
    }
    is_flaky_ = false;
    if (!finished) ++shared_.tally_.failures;
    return finished;
  }

  /// As `attempt`, for the test's own calls.
  template <class Body>
  static auto surely(const Body& body) {
    for (;;) {
      try {
        return body();
      } catch (const Error& error) {
        if (error.code() != ErrorCode::out_of_memory) throw;
      }
    }
  }

  void expect_close(const Array& actual, const Array& expected) {
    EXPECT_TRUE(surely([&] { return is_close(actual, expected); }));
    ++shared_.tally_.checked;
  }

  void run(Engine& engine, const Sample& sample) {
    std::vector<Array> outputs;
    if (!attempt([&] { outputs = engine.run({{"x", sample.x}}); })) return;
    EXPECT_TRUE(std::ranges::any_of(kScales,
                                    [&](float scale) {
                                      return surely([&]() -> bool {
                                        return is_close(outputs[0],
                                                        scaled(sample.output, scale * scale));
                                      });
                                    }))
        << "for " << text(sample.x.shape());
    ++shared_.tally_.checked;
  }

  void accumulate_over_the_input(const Sample& sample) {
    const char* const layouts[] = {"nchw", "nhwc", "nChw8c"};
    const Array x = surely([&] { return sample.x.to_layout(layouts[pick(3)]); });
    const bool added =
        attempt([&] { conv(x, shared_.weights_.at("filters"), {}, {.padding = 1}, add_to(x)); });
    expect_close(x, added ? sample.sum : sample.x);
  }

  void multiply_a_new_shape() {
    const std::int64_t rows = 1 + pick(100);
    const std::int64_t depth = 1 + pick(100);
    const std::int64_t columns = 1 + pick(100);
    Array product;
    const auto multiply = [&] {
      const Array weights = fill({{depth, columns}, DType::f32, 2});
      product =
          matmul(fill({{rows, depth}, DType::f32, 3}), rows % 2 == 0 ? freeze(weights) : weights);
    };
    if (!attempt(multiply)) return;
    expect_close(product,
                 Array::from_values({rows, columns}, Floats(rows * columns, 6.0F * depth)));
  }

  void refit() {
    const float scale = kScales[pick(std::size(kScales))];
    NamedArrays weights;
    for (const auto& weight : shared_.weights_)
      weights[weight.first] = surely([&] { return scaled(weight.second, scale); });
    if (attempt([&] { clone_.refit(weights); })) ++shared_.tally_.refits;
  }

  void clone() {
    if (attempt([&] { clone_ = clone_.clone(); })) ++shared_.tally_.clones;
  }

  void clear() {
    const int what = pick(5);
    attempt([&] {
      if (what == 0) plan_cache::clear();
      if (what == 1) packed_weights::clear();
      if (what == 2) plan_cache::set_limit(std::int64_t{1} << (18 + pick(7)));
      if (what == 3) packed_weights::set_limit(std::int64_t{1} << (12 + pick(12)));
      if (what == 4) context_.trim();
    });
    ++shared_.tally_.clears;
  }

  Workload& shared_;
  std::mt19937 random_;
  bool is_flaky_ = false;
  FreshContext context_;
  Engine clone_;
};

Workload::Workload()
    : folder_(std::filesystem::temp_directory_path() / text("opweave stress ", getpid())),
      weights_{{"filters", freeze(noise({kChannels, kChannels, 3, 3}, 1))},
               {"head", freeze(noise({24, kChannels}, 2))}},
      engine_(graph_of(network, weights_), {.threads = 2, .cache_dir = folder_.string()},
              {.max_programs = kSamples / 2}) {
  const FreshContext reference({.only = {"reference"}});
  for (int i = 0; i < kSamples; ++i) {
    const Array x = noise({1 + (i % 2), kChannels, 2 + (i % 7 * 5), 2 + i}, i);
    samples_.push_back(
        {x, add(x, conv(x, weights_.at("filters"), {}, {.padding = 1})), network(x, weights_)});
  }
}

Workload::~Workload() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

void Workload::work(unsigned seed, int actions) {
  Worker worker(*this, seed);
  for (int i = 0; i < actions && !::testing::Test::HasFailure(); ++i) worker.act();
}

}  // namespace opweave::testing
