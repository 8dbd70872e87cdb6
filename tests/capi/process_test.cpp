#include "handles.hpp"
#include "opweave/info.hpp"
#include "opweave/ops/unary.hpp"

namespace opweave::testing {
namespace {

TEST(CProcess, TheVersionIsThatOfTheLibrary) { EXPECT_EQ(ow_version(), version()); }

TEST(CProcess, ACacheIsMeasuredBoundedAndCleared) {
  std::int64_t entries = 0;
  std::int64_t usual = 0;
  std::int64_t limit = 0;
  relu(iota({3}));
  ok(ow_cache_usage(OW_PLAN_CACHE, &entries, nullptr, &usual, nullptr));
  EXPECT_GT(entries, 0);
  ok(ow_cache_set_limit(OW_PLAN_CACHE, 12345));
  ok(ow_cache_clear(OW_PLAN_CACHE));
  ok(ow_cache_usage(OW_PLAN_CACHE, &entries, nullptr, &limit, nullptr));
  EXPECT_EQ(entries, 0);
  EXPECT_EQ(limit, 12345);
  ok(ow_cache_set_limit(OW_PLAN_CACHE, usual));
  EXPECT_TRUE(is_invalid(ow_cache_clear(OW_PACKED_WEIGHTS + 1), "2 caches"));
}

TEST(CProcess, WarningsGoToTheHandler) {
  std::string got;
  ok(ow_set_warning_handler(
      [](void* user, const char* message) { *static_cast<std::string*>(user) = message; }, &got));
  const Context context({.deny = {"no.such.kernel"}});
  ok(ow_set_warning_handler(nullptr, nullptr));
  EXPECT_THAT(got, ::testing::HasSubstr("no.such.kernel"));
}

}  // namespace
}  // namespace opweave::testing
