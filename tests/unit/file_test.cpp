#include "opweave/file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <future>
#include <sstream>

#include "core/system/file_descriptor.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/store.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::UnorderedElementsAre;

constexpr uid_t kNobody = 65534;

std::string content_of(const fs::path& file) {
  std::ostringstream bytes;
  bytes << std::ifstream(file, std::ios::binary).rdbuf();
  return bytes.str();
}

struct stat status_of(const fs::path& file) {
  struct stat status{};
  EXPECT_EQ(::stat(file.c_str(), &status), 0);
  return status;
}

mode_t mode_of(const fs::path& file) { return status_of(file).st_mode & ALLPERMS; }

class WriteFile : public ::testing::Test {
 protected:
  WriteFile() {
    fs::create_directories(folder_);
    std::ofstream(file_) << "old content";
  }
  ~WriteFile() override { fs::remove_all(folder_); }

  static void write(const fs::path& file) { write_file(file, {{"ne", "", "w"}}); }

  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (const auto& entry : fs::directory_iterator(folder_))
      all.push_back(entry.path().filename());
    return all;
  }

  const fs::path folder_ = fs::temp_directory_path() / text("opweave files ", getpid());
  const fs::path file_ = folder_ / "file";
};

TEST_F(WriteFile, AFileKeepsItsModeAndANewOneFollowsTheUmask) {
  const mode_t before = ::umask(027);
  for (const mode_t mode : {0600, 0664, 0755}) {
    ::chmod(file_.c_str(), mode);
    write(file_);
    EXPECT_EQ(mode_of(file_), mode);
  }
  write(folder_ / "other");
  ::umask(before);
  EXPECT_EQ(mode_of(folder_ / "other"), 0640);
  EXPECT_EQ(content_of(file_), "new");
  EXPECT_THAT(names(), UnorderedElementsAre("file", "other"));
}

TEST_F(WriteFile, AFileKeepsItsOwner) {
  if (::chown(file_.c_str(), kNobody, kNobody) != 0) GTEST_SKIP() << "only root gives files away";
  write(file_);
  EXPECT_EQ(status_of(file_).st_uid, kNobody);
  EXPECT_EQ(status_of(file_).st_gid, kNobody);
}

TEST_F(WriteFile, AFileKeepsItsExtendedAttributes) {
  if (::setxattr(file_.c_str(), "user.note", "kept", 4, 0) != 0)
    GTEST_SKIP() << "the file system has no extended attributes";
  write(file_);
  std::string value(4, '\0');
  ::getxattr(file_.c_str(), "user.note", value.data(), value.size());
  EXPECT_EQ(value, "kept");
}

TEST_F(WriteFile, AFailureAtAnyByteLeavesWhatWasThere) {
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  for (const rlim_t size : {0, 1, 2}) {
    for (const fs::path& file : {file_, folder_ / "absent"}) {
      const rlimit small{size, usual.rlim_max};
      ::setrlimit(RLIMIT_FSIZE, &small);
      const auto failed = fails([&] { write(file); }, ErrorCode::store, {file, "too large"});
      ::setrlimit(RLIMIT_FSIZE, &usual);
      EXPECT_TRUE(failed);
    }
  }
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(content_of(file_), "old content");
  EXPECT_THAT(names(), UnorderedElementsAre("file"));
}

TEST_F(WriteFile, AWriteProtectedFileIsRefused) {
  fs::permissions(folder_, fs::perms::all);
  ::chmod(file_.c_str(), 0444);
  const auto write_as_a_user = [&] {
    // Root may write anything.
    if (::geteuid() == 0 && ::setuid(kNobody) != 0) ::_exit(2);
    ::_exit(fails([&] { write(file_); }, ErrorCode::store, {"denied"}) ? 0 : 1);
  };
  GTEST_FLAG_SET(death_test_style, "fast");
  EXPECT_EXIT(write_as_a_user(), ::testing::ExitedWithCode(0), "");
  EXPECT_EQ(content_of(file_), "old content");
}

TEST_F(WriteFile, LinksStayAndTheirTargetIsWrittenOrCreated) {
  fs::create_directory(folder_ / "below");
  for (const std::string target : {"file", "absent"}) {
    const fs::path link = folder_ / ("to " + target);
    fs::create_symlink("../" + target, folder_ / "below" / target);
    fs::create_symlink("below/" + target, link);
    EXPECT_EQ(file_id(link), file_id(folder_ / target));
    write(link);
    EXPECT_TRUE(fs::is_symlink(link) && fs::is_symlink(folder_ / "below" / target));
    EXPECT_EQ(content_of(folder_ / target), "new");
  }
  EXPECT_NE(file_id(folder_ / "one"), file_id(folder_ / "two"));
}

TEST_F(WriteFile, ANameMayBeAsLongAsTheFileSystemAllows) {
  const fs::path file = folder_ / std::string(255, 'n');
  write(file);
  EXPECT_EQ(content_of(file), "new");
}

TEST_F(WriteFile, APipeGetsEveryByte) {
  const fs::path pipe = folder_ / "pipe";
  ASSERT_EQ(::mkfifo(pipe.c_str(), S_IRWXU), 0);
  auto received = std::async(std::launch::async, content_of, pipe);
  const std::string more_than_it_holds(1 << 20, 'x');
  write_file(pipe, {{more_than_it_holds}});
  EXPECT_TRUE(received.get() == more_than_it_holds);
  EXPECT_TRUE(fs::is_fifo(pipe));
}

TEST_F(WriteFile, APipeWithoutAReaderIsAnErrorAndNoSignal) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  ::close(ends[0]);
  const FileDescriptor writing(ends[1]);
  EXPECT_TRUE(fails([&] { write(text("/dev/fd/", ends[1])); }, ErrorCode::store, {"Broken pipe"}));
}

TEST_F(WriteFile, AnOpenDescriptorIsWrittenAtItsPosition) {
  const FileDescriptor appending(::open(file_.c_str(), O_WRONLY | O_APPEND));
  write(text("/dev/fd/", appending.get()));
  EXPECT_EQ(content_of(file_), "old contentnew");
}

TEST_F(WriteFile, WhatCannotBeWrittenIsAnErrorWithItsCause) {
  fs::create_symlink("loop", folder_ / "loop");
  const std::pair<fs::path, std::string> cases[] = {{folder_, "Is a directory"},
                                                    {folder_ / "loop", "symbolic links"},
                                                    {folder_ / "absent/file", "No such file"},
                                                    {file_ / "below", "Not a directory"},
                                                    {"", "No such file"}};
  for (const auto& [path, cause] : cases)
    EXPECT_TRUE(fails([&] { write(path); }, ErrorCode::store, {path, cause}));
}

TEST_F(WriteFile, ACacheEntryKeepsItsModeAndNeverFollowsALinkOutOfTheStore) {
  const std::string name(32, 'a');
  const fs::path entry = folder_ / (name + ".opweave");
  fs::create_symlink(file_, entry);
  DiskStore store(folder_);
  store.save(name, "first");
  EXPECT_EQ(content_of(file_), "old content");
  EXPECT_EQ(mode_of(entry), 0644);
  ::chmod(entry.c_str(), 0600);
  store.save(name, "second");
  EXPECT_EQ(mode_of(entry), 0600);
  EXPECT_EQ(store.load(name), "second");
}

}  // namespace
}  // namespace opweave::testing
