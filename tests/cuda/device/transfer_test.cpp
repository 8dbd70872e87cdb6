#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

constexpr Device kGpu{DeviceType::cuda};

TEST(Transfer, KeepsADenseLayoutAndItsValues) {
  for (const char* layout : {"nchw", "nhwc", "nChw8c"}) {
    const Array x = iota({2, 3, 4, 5}, layout).to(kGpu);
    EXPECT_EQ(x.device(), kGpu);
    EXPECT_EQ(x.layout(), layout);
    EXPECT_TRUE(holds(x, counting(120)));
  }
}

}  // namespace
}  // namespace opweave::testing
