// What only a GPU can answer about its limits, its threads and itself. Each test prints its answer,
// which the GPU check repeats in its summary.

#include <cudnn.h>
#include <dlfcn.h>

#include <iostream>
#include <thread>

#include "like_cpu.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::testing {
namespace {

constexpr Device kGpu{DeviceType::cuda};

/// Values from -1 to 1 in quarters, so that small sums of their products are exact in f16.
Array quarters(const Shape& shape, std::string_view layout = "row_major") {
  Floats values = scrambled(shape).to_vector();
  for (float& value : values) value = std::round(value / 12.5F) / 4;
  return Array::from_values(shape, values).astype(DType::f16).to_layout(layout);
}

/// Runs `function` on a family's kernels, and says how that compares with the CPU's result. If they
/// decline, the default choice must take the call instead.
template <class Function, class... Arrays>
std::string answer_of(const std::string& family, const Function& function,
                      const Arrays&... arrays) {
  const auto on = [&](const Policy& policy) {
    return is_like_cpu(
        1e-2,
        [&](const auto& first, const auto&... rest) {
          const FreshContext context(first.device() == kGpu ? policy : Policy{});
          Array result = function(first, rest...);
          EXPECT_EQ(context.stats().failure_fallbacks, 0);
          return result;
        },
        arrays...);
  };
  std::string answer = "right on " + family;
  ::testing::AssertionResult result = ::testing::AssertionSuccess();
  try {
    result = on({.only = {family}});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    answer = family + " declines, and the next kernel is right";
    result = on({});
  }
  EXPECT_TRUE(result);
  return result ? answer : "WRONG";
}

Array product(const Array& a, const Array& b) { return matmul(a, b); }
Array convolved(const Array& x, const Array& weights) { return conv(x, weights); }
Array attended(const Array& x) { return attention(x, x, x); }

// A grid's second and third axes end at 65,535.
constexpr std::int64_t kLargeBatch = 70'000;

TEST(Questions, DoesAMatmulTakeABatchOf70000) {
  const Array factors = quarters({kLargeBatch, 2, 2});
  std::cout << answer_of("cublaslt", product, factors, factors) << '\n';
}

TEST(Questions, DoesAConvolutionTakeABatchOf70000) {
  const Array x = quarters({kLargeBatch, 8, 1, 1}, "nhwc");
  std::cout << answer_of("cudnn", convolved, x, quarters({8, 8, 1, 1}, "nhwc")) << '\n';
}

// The emulation would take minutes, since cuDNN's attention has at least 128 keys.
TEST(Questions, DISABLED_DoesAttentionTakeABatchOf70000) {
  std::cout << answer_of("cudnn", attended, quarters({kLargeBatch, 1, 17, 8})) << '\n';
}

// PyTorch's autograd plans on such a thread, which has no driver context until a call makes one.
// So the operands are on the GPU before it starts, and planning is the first thing that it does.
TEST(Questions, DoesANewThreadPlan) {
  const auto ask = [](const std::string& op, const std::string& family, const auto& function,
                      const Array& operand) {
    const auto on_a_new_thread = [&](const Array& x) {
      Array result;
      std::exception_ptr failure;
      const Policy policy = Context::current().policy();
      std::jthread([&] {
        try {
          const FreshContext context(policy);
          result = function(x);
          EXPECT_EQ(context.stats().failure_fallbacks, 0);
        } catch (...) {
          failure = std::current_exception();
        }
      }).join();
      if (failure) std::rethrow_exception(failure);
      return result;
    };
    plan_cache::clear();
    const std::string answer = answer_of(family, on_a_new_thread, operand);
    EXPECT_EQ(answer, "right on " + family);
    return text(op, ": ", answer);
  };
  const auto squared = [](const Array& x) { return product(x, x); };
  const auto self_convolved = [](const Array& x) { return convolved(x, x); };
  const auto chained = [](const Array& x) {
    Elementwise program;
    const auto value = program.operand(x);
    program.apply("mul", {program.apply("tanh", {value}), value});
    return elementwise(program)[0];
  };
  std::cout << ask("attention", "cudnn", attended, quarters({1, 2, 128, 64})) << "; "
            << ask("conv", "cudnn", self_convolved, quarters({8, 8, 3, 3}, "nhwc")) << "; "
            << ask("matmul", "cublaslt", squared, quarters({16, 16})) << "; "
            << ask("NVRTC", "cuda", chained, quarters({64})) << '\n';
}

/// The emulation's stand-in for a function of cuDNN's, or on a GPU the function itself.
template <class Function>
Function* emulated_or(Function* function, const std::string& name) {
  void* const stand_in = dlsym(RTLD_DEFAULT, ("__wrap_" + name).c_str());
  return stand_in != nullptr ? reinterpret_cast<Function*>(stand_in) : function;
}

// The emulation's H100 is made from published figures, and this is what should replace them.
TEST(Questions, HowDoesCudnnDescribeTheDevice) {
  const auto set = emulated_or(cudnnBackendSetAttribute, "cudnnBackendSetAttribute");
  const auto destroy = emulated_or(cudnnBackendDestroyDescriptor, "cudnnBackendDestroyDescriptor");
  cudnnBackendDescriptor_t properties = nullptr;
  ASSERT_EQ(cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &properties),
            CUDNN_STATUS_SUCCESS);
  const std::int32_t index = 0;
  ASSERT_EQ(set(properties, CUDNN_ATTR_DEVICEPROP_DEVICE_ID, CUDNN_TYPE_INT32, 1, &index),
            CUDNN_STATUS_SUCCESS);
  ASSERT_EQ(cudnnBackendFinalize(properties), CUDNN_STATUS_SUCCESS);
  std::int64_t size = 0;
  const auto get = [&](std::int64_t room, char* to) {
    return cudnnBackendGetAttribute(properties, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                    CUDNN_TYPE_CHAR, room, &size, to);
  };
  ASSERT_EQ(get(0, nullptr), CUDNN_STATUS_SUCCESS);
  std::string json(size, '\0');
  ASSERT_EQ(get(size, json.data()), CUDNN_STATUS_SUCCESS);
  destroy(properties);
  std::erase_if(json, [](char each) { return each == '\0' || each == '\n'; });
  EXPECT_THAT(json, ::testing::HasSubstr("multiProcessorCount"));
  std::cout << "figure: {\"cudnn_device\": " << json << "}\n"
            << "in " << json.size() << " bytes, which figures.jsonl has as cudnn_device\n";
}

}  // namespace
}  // namespace opweave::testing
