// Teams of threads on a machine that is shared. The times here are made up.

#include "kernels/cpu/threads/crowding.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <vector>

namespace opweave::kernels {
namespace {

using namespace std::chrono_literals;
using Time = TeamGovernor::Clock::time_point;

/// Each member of a team has waited for that many hundredths of its time.
void report(TeamGovernor& governor, Time now, const std::vector<int>& waits) {
  for (const int wait : waits) governor.report(ThreadTimes{100 - wait, wait});
  governor.decide(static_cast<int>(waits.size()), now);
}

constexpr Time kStart(1h);

TEST(Crowding, ATeamShrinksByTheCoresThatItLacks) {
  for (const auto& [waits, expected] :
       std::vector<std::pair<std::vector<int>, int>>{{{0, 0}, 2},
                                                     {{20, 20, 20, 20}, 4},
                                                     {{0, 50}, 1},
                                                     {{75, 75}, 1},
                                                     {{0, 0, 0, 50}, 3},
                                                     {{50, 50, 50, 50}, 2}}) {
    TeamGovernor governor;
    for (int i = 0; i < 2; ++i) report(governor, kStart, waits);
    EXPECT_EQ(governor.limit(static_cast<int>(waits.size()), kStart + 1ms), expected);
  }
}

TEST(Crowding, TheFullTeamIsTriedEverMoreRarelyAndComesBackWithinASecond) {
  TeamGovernor governor;
  int trials = 0;
  Time now = kStart;
  for (; now < kStart + 10s; now += 1ms) {
    if (governor.limit(2, now) == 1) continue;
    report(governor, now, {50, 50});
    ++trials;
  }
  EXPECT_LE(trials, 17);
  EXPECT_EQ(governor.limit(2, now + 1s), 2);

  for (now += 1s; now < kStart + 12s; now += 10ms) report(governor, now, {0, 0});
  report(governor, now, {0, 50});
  EXPECT_EQ(governor.limit(2, now), 2) << "one interruption of a quiet machine changes nothing";
}

TEST(Crowding, ASystemThatTellsNoTimesKeepsTheFullTeam) {
  TeamGovernor governor;
  governor.report(std::nullopt);
  governor.decide(2, kStart);
  EXPECT_EQ(governor.limit(2, kStart), 2);
}

std::optional<int> quota_with(const std::map<std::string, std::string>& files) {
  const auto root =
      std::filesystem::temp_directory_path() / ("opweave " + std::to_string(getpid()));
  for (const auto& [name, content] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << content << '\n';
  }
  const std::optional<int> quota = cpu_quota(root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(Crowding, TheQuotaIsTheLeastOfTheGroupAndThoseAboveIt) {
  const std::string list = "proc/self/cgroup";
  EXPECT_EQ(quota_with({}), std::nullopt);
  EXPECT_EQ(quota_with({{list, "0::/"}, {"sys/fs/cgroup/cpu.max", "max 100000"}}), std::nullopt);
  EXPECT_EQ(quota_with({{list, "0::/"}, {"sys/fs/cgroup/cpu.max", "250000 100000"}}), 3);
  EXPECT_EQ(quota_with({{list, "0::/pod/job"},
                        {"sys/fs/cgroup/pod/job/cpu.max", "800000 100000"},
                        {"sys/fs/cgroup/pod/cpu.max", "10000 100000"}}),
            1);
  // Version 1, in a container that has its own group mounted as the top one.
  for (const auto& [quota, expected] :
       std::map<std::string, std::optional<int>>{{"200000", 2}, {"-1", std::nullopt}}) {
    EXPECT_EQ(quota_with({{list, "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f"},
                          {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota},
                          {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}),
              expected);
  }
}

}  // namespace
}  // namespace opweave::kernels
