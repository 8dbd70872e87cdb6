// The inputs with which fuzzing has found faults, and a sound one for each reader.

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "fuzz/readers.hpp"

namespace opweave::testing {
namespace {

TEST(Fuzzing, EachKeptInputIsReadOrRefused) {
  for (const auto& [name, read] : readers()) {
    int count = 0;
    for (const auto& file : std::filesystem::directory_iterator(OPWEAVE_FUZZ_INPUTS "/" + name)) {
      std::ostringstream bytes;
      bytes << std::ifstream(file.path(), std::ios::binary).rdbuf();
      EXPECT_NO_THROW(read(bytes.str())) << file.path();
      ++count;
    }
    EXPECT_GT(count, 0) << name;
  }
}

}  // namespace
}  // namespace opweave::testing
