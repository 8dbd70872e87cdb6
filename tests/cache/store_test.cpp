#include "opweave/store.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "fakes.hpp"
#include "opweave/caches.hpp"
#include "opweave/warnings.hpp"
#include "plan/cache/record.hpp"

namespace opweave::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Stored : public FakeOperator {
 protected:
  Stored() {
    a.seconds = b.seconds = 0.002;
    c.seconds = 0.001;
    set_warning_handler([this](const std::string& message) { warnings.push_back(message); });
  }
  ~Stored() override {
    set_warning_handler({});
    fs::remove_all(root);
  }

  /// A call as a new process would make it: nothing in memory, and a store that has not warned yet.
  Stats restart(bool tune = true) {
    plan_cache::clear();
    warnings.clear();
    const FreshContext context({.tune = tune}, {}, std::make_shared<DiskStore>(folder));
    EXPECT_TRUE(holds(twice(x), doubled));
    return stats();
  }

  static std::string name(char digit) { return std::string(32, digit); }
  static std::string first_digits(const DiskStore& store) {
    std::string digits;
    for (const DiskStore::Item& item : store.list()) digits += item.name[0];
    return digits;
  }

  const fs::path root = fs::temp_directory_path() / text("opweave test é ", getpid());
  const fs::path folder = root / "plans";
  std::vector<std::string> warnings;
};

TEST_F(Stored, ADecisionIsTunedOnceAndThenServesEvenWithoutTuning) {
  EXPECT_EQ(restart().tunings, 1);
  for (const bool tune : {true, false}) {
    a.builds = c.runs = 0;
    const Stats again = restart(tune);
    EXPECT_EQ(std::tuple(again.tunings, again.disk_hits, a.builds.load(), c.runs.load()),
              std::tuple(0, 1, 0, 1));
  }
  EXPECT_THAT(warnings, ElementsAre());
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
}

TEST_F(Stored, AGuessIsNotStored) {
  restart(false);
  EXPECT_FALSE(fs::exists(folder));
}

TEST_F(Stored, WhatIsInMemoryDoesNotHideTheStoreOrStayOutOfIt) {
  {
    const FreshContext without_store({.tune = true});
    twice(x);
  }
  {
    const FreshContext with_store({.cache_dir = folder});
    twice(x);
  }
  plan_cache::clear();
  EXPECT_EQ(chosen(x), "fake.a");
  const FreshContext with_store({.cache_dir = folder});
  EXPECT_EQ(chosen(x), "fake.c");
}

TEST_F(Stored, AKernelThatWasWrongStaysRejectedAndOneThatIsGoneIsPassedOver) {
  a.error = 1;
  restart();
  c.on_build = throwing(ErrorCode::unsupported, "no longer");
  b.runs = 0;
  EXPECT_EQ(restart().disk_hits, 1);
  EXPECT_EQ(b.runs, 1);
}

TEST_F(Stored, AnyDamageIsAMissAndOneWarningAndIsMended) {
  restart();
  DiskStore store(folder);
  const std::string entry = store.list().at(0).name;
  const std::string sound = store.peek(entry).value_or("");
  std::vector<std::string> damaged = {sound + "x"};
  for (std::size_t i = 0; i < sound.size(); ++i) {
    damaged.push_back(sound.substr(0, i));
    damaged.emplace_back(sound)[i] ^= static_cast<char>(1 << (i % 8));
  }
  // Sound in themselves, but for another machine, another key and a payload of nonsense.
  for (std::string Record::* part : {&Record::fingerprint, &Record::key, &Record::payload}) {
    Record record = Record::decode(sound);
    record.*part = "other";
    damaged.push_back(record.encode());
  }
  for (const std::string& bytes : damaged) {
    store.save(entry, bytes);
    const Stats counted = restart();
    ASSERT_EQ(std::tuple(counted.disk_hits, counted.tunings, warnings.size()), std::tuple(0, 1, 1));
  }
  EXPECT_EQ(restart().disk_hits, 1);

  std::string other_version = sound;
  other_version[8] = 2;
  store.save(entry, other_version);
  EXPECT_EQ(restart().disk_hits, 0);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("format version 2, expected 1")));
}

TEST_F(Stored, APipeInAnEntrysPlaceIsAMiss) {
  restart();
  const fs::path entry = fs::directory_iterator(folder)->path();
  fs::remove(entry);
  ASSERT_EQ(mkfifo(entry.c_str(), S_IRWXU), 0);
  EXPECT_EQ(restart(false).disk_hits, 0);
}

TEST_F(Stored, AFolderThatCannotBeMadeWarnsOnce) {
  fs::create_directories(root);
  std::ofstream(folder) << "a file";
  const FreshContext context({.tune = true, .cache_dir = folder / "below"});
  twice(x);
  twice(x.slice(0, {0, 2}));
  EXPECT_EQ(stats().tunings, 2);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("not being saved")));
}

TEST_F(Stored, AfterARestartOnAFullStoreOnlyTheLeastRecentlyUsedGo) {
  const std::string bytes(100, 'x');
  for (const char digit : {'1', '2', '3', '4'}) DiskStore(folder, 400).save(name(digit), bytes);
  DiskStore(folder, 400).load(name('1'));
  DiskStore store(folder, 400);
  store.save(name('5'), bytes);
  EXPECT_EQ(first_digits(store), "3415");
  store.save(name('6'), bytes + "x");
  EXPECT_EQ(first_digits(store), "156");
  EXPECT_TRUE(fails([&] { store.save(name('7'), std::string(401, 'x')); }, ErrorCode::store));
  EXPECT_EQ(first_digits(store), "156");
}

TEST_F(Stored, OnlyItsOwnFilesAreEverDeleted) {
  DiskStore store(folder, 10);
  store.save(name('1'), "entry");
  const std::string others[] = {"notes.txt", "model.opweave", name('2'), name('2') + ".opweave.bak",
                                name('G') + ".opweave"};
  for (const std::string& file : others)
    std::ofstream(folder / file) << "more bytes than the limit";
  fs::create_directory(folder / (name('3') + ".opweave"));
  fs::create_symlink(folder / "notes.txt", folder / (name('4') + ".opweave"));
  EXPECT_EQ(store.prune(0), 1);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), std::ssize(others) + 2);
  EXPECT_TRUE(fails([&] { store.remove("../notes.txt"); }, ErrorCode::invalid_argument));
}

TEST_F(Stored, WhatAKilledWriterLeftGoesOnceItIsOld) {
  DiskStore store(folder, 1000);
  store.save(name('1'), "entry");
  const fs::path partial = folder / (name('2') + ".opweave-partial-abcdef");
  std::ofstream(partial) << "half";
  store.prune(1000);
  ASSERT_TRUE(fs::exists(partial));
  fs::last_write_time(partial, fs::last_write_time(partial) - std::chrono::hours(2));
  store.prune(1000);
  EXPECT_FALSE(fs::exists(partial));
}

}  // namespace
}  // namespace opweave::testing
