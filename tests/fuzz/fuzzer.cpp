// libFuzzer's way to the reader that OPWEAVE_FUZZ_READER names.

#include <cstdint>
#include <cstdlib>
#include <new>

#include "core/environment.hpp"
#include "fuzz/readers.hpp"

// A sound model may ask for an array of any size. Here large ones fail, as on a small machine.
void* operator new(std::size_t size, std::align_val_t alignment,
                   const std::nothrow_t& /*tag*/) noexcept {
  return size <= (4 << 20) ? operator new(size, alignment) : nullptr;
}

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const opweave::testing::Reader read =
      opweave::testing::readers().at(opweave::environment("OPWEAVE_FUZZ_READER").value_or(""));
  read({reinterpret_cast<const char*>(data), size});
  return 0;
}
