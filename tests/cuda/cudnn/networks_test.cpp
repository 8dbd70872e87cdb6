// The real cuDNN plans the convolutions of two networks, and the plans pass through the store.

#include <unistd.h>

#include <filesystem>
#include <set>

#include "core/system/environment.hpp"
#include "cuda/cudnn/support.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::testing {
namespace {

using ::testing::StartsWith;

constexpr std::int64_t kBatch = 32;

struct Layer {
  std::int64_t size, channels, filters, kernel = 1, stride = 1, groups = 1;

  auto operator<=>(const Layer&) const = default;
};

std::vector<Layer> resnet50() {
  std::vector<Layer> layers = {{224, 3, 64, 7, 2}};
  std::int64_t size = 56;
  std::int64_t channels = 64;
  for (const auto& [width, blocks] : {std::pair{64, 3}, {128, 4}, {256, 6}, {512, 3}}) {
    for (int block = 0; block < blocks; ++block) {
      const int stride = block == 0 && width > 64 ? 2 : 1;
      if (block == 0) layers.push_back({size, channels, 4 * width, 1, stride});
      layers.push_back({size, channels, width});
      layers.push_back({size, width, width, 3, stride});
      layers.push_back({size /= stride, width, channels = 4 * width});
    }
  }
  return layers;
}

std::vector<Layer> mobilenet_v2() {
  struct Stage {
    int expansion, filters, blocks, stride;
  };
  std::vector<Layer> layers = {{224, 3, 32, 3, 2}};
  std::int64_t size = 112;
  std::int64_t channels = 32;
  for (const Stage& stage : {Stage{1, 16, 1, 1},
                             {6, 24, 2, 2},
                             {6, 32, 3, 2},
                             {6, 64, 4, 2},
                             {6, 96, 3, 1},
                             {6, 160, 3, 2},
                             {6, 320, 1, 1}}) {
    for (int block = 0; block < stage.blocks; ++block) {
      const int stride = block == 0 ? stage.stride : 1;
      const std::int64_t width = channels * stage.expansion;
      if (stage.expansion > 1) layers.push_back({size, channels, width});
      layers.push_back({size, width, width, 3, stride, width});
      layers.push_back({size /= stride, width, channels = stage.filters});
    }
  }
  layers.push_back({size, channels, 1280});
  return layers;
}

/// The layer itself, then its two gradients.
std::array<Explanation, 2> plan(const Layer& l, DType dtype, std::string_view layout) {
  const std::int64_t size = l.size / l.stride;
  const Array x = unbacked(dtype, {kBatch, l.channels, l.size, l.size}, layout);
  const Array w = unbacked(dtype, {l.filters, l.channels / l.groups, l.kernel, l.kernel}, layout);
  const Array grad = unbacked(dtype, {kBatch, l.filters, size, size}, layout);
  const ConvOptions options{.stride = l.stride, .padding = l.kernel / 2, .groups = l.groups};
  return {explain([&] { conv(x, w, {}, options); }), explain([&] {
            conv_backward(grad, x, w, options, {.bias = {.request = Request::skip}});
          })};
}

/// The kernel of each problem.
std::map<std::string, std::string> plan_networks() {
  std::set<Layer> layers;
  for (const auto& network : {resnet50(), mobilenet_v2()})
    layers.insert(network.begin(), network.end());
  std::map<std::string, std::string> kernels;
  for (const Layer& layer : layers) {
    for (const DType dtype : {DType::f32, DType::f16}) {
      for (const char* layout : {"nchw", "nhwc"}) {
        for (const Explanation& e : plan(layer, dtype, layout)) {
          SCOPED_TRACE(to_string(e));
          EXPECT_THAT(e.kernel, StartsWith("cudnn.conv"));
          EXPECT_TRUE(e.rejections.empty());
          const bool goes_channels_last = dtype == DType::f16 && layout == std::string("nchw");
          EXPECT_TRUE(goes_channels_last || e.conversions.empty());
          if (dtype == DType::f32) {
            EXPECT_EQ(e.detail.find("tensor cores"), std::string::npos);
          }
          kernels[e.problem] = e.kernel;
        }
      }
    }
  }
  EXPECT_EQ(kernels.size(), 8 * layers.size());
  return kernels;
}

std::string fresh_folder() {
  return std::filesystem::temp_directory_path() / text("opweave-cudnn-", getpid());
}

TEST(Networks, HaveAllTheirLayers) {
  EXPECT_EQ(resnet50().size(), 53);
  EXPECT_EQ(mobilenet_v2().size(), 52);
}

TEST_F(Cudnn, PlansEveryConvolutionOfTwoNetworksAndReloadsThemFromDisk) {
  const Policy policy{.cache_dir = fresh_folder()};
  std::map<std::string, std::string> kernels;
  std::int64_t built = cudnn().built;
  {
    const FreshContext context(policy);
    kernels = plan_networks();
    EXPECT_EQ(stats().disk_hits, 0);
  }
  // Half of the problems have two graphs, and those of f16 have the same in both layouts.
  const std::int64_t graphs = std::ssize(kernels) * 3 / 2 * 3 / 4;
  EXPECT_EQ(cudnn().built - built, graphs);

  plan_cache::clear();
  built = cudnn().built;
  const std::int64_t loaded = cudnn().loaded;
  const FreshContext context(policy);
  EXPECT_EQ(plan_networks(), kernels);
  EXPECT_EQ(stats().disk_hits, std::ssize(kernels));
  EXPECT_EQ(cudnn().loaded - loaded, graphs);
  EXPECT_EQ(cudnn().built, built);
  std::filesystem::remove_all(*policy.cache_dir);
}

// Each machine is a new process, which exits with its number of disk hits.
TEST_F(Cudnn, AnotherGpuDriverOrCudnnMissesTheStore) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  setenv("OPWEAVE_TEST_FOLDER", fresh_folder().c_str(), /*replace=*/0);
  const std::string folder = *environment("OPWEAVE_TEST_FOLDER");
  const auto plan_and_exit = [&] {
    const FreshContext context({.cache_dir = folder});
    const bool is_cudnn = plan({56, 64, 64, 3}, DType::f16, "nhwc")[0].kernel.starts_with("cudnn");
    std::_Exit(is_cudnn ? static_cast<int>(stats().disk_hits) : 99);
  };
  EXPECT_EXIT(plan_and_exit(), ::testing::ExitedWithCode(0), "");
  for (const auto& [name, value] : {std::pair{"OPWEAVE_EMULATED_MULTIPROCESSORS", "114"},
                                    {"OPWEAVE_EMULATED_DRIVER", "13010"},
                                    {"OPWEAVE_EMULATED_CUDNN", "91801"}}) {
    setenv(name, value, /*replace=*/1);
    EXPECT_EXIT(plan_and_exit(), ::testing::ExitedWithCode(0), "") << name;
    unsetenv(name);
  }
  EXPECT_EXIT(plan_and_exit(), ::testing::ExitedWithCode(2), "");
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace opweave::testing
