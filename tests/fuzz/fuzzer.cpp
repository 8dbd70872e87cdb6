// libFuzzer's way to the reader that OPWEAVE_FUZZ_READER names.

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <new>
#include <random>

#include "core/system/environment.hpp"
#include "fuzz/readers.hpp"

// A sound model may ask for an array of any size. Here large ones fail, as on a small machine.
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return size <= (4 << 20) ? operator new(size) : nullptr;
}

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's.
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

/// Half of the time, puts an extreme in place of what looks like a size, an axis or an index.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  using Limits = std::numeric_limits<std::int64_t>;
  constexpr auto kExtremes = std::to_array<std::int64_t>(
      {-9, -2, -1, 0, 1, 2, 9, 1LL << 31, 1LL << 32, 1LL << 62, Limits::min(), Limits::max()});
  std::minstd_rand random(seed);
  std::int64_t value = 0;
  for (int tries = seed % 2 == 0 && size > sizeof value ? 100 : 0; tries > 0; --tries) {
    std::uint8_t* const place = data + random() % (size - sizeof value);
    std::memcpy(&value, place, sizeof value);
    if (value < -8 || value > 64) continue;
    std::memcpy(place, &kExtremes[random() % kExtremes.size()], sizeof value);
    return size;
  }
  return LLVMFuzzerMutate(data, size, most);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const opweave::testing::Reader read =
      opweave::testing::readers().at(opweave::environment("OPWEAVE_FUZZ_READER").value_or(""));
  read({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
