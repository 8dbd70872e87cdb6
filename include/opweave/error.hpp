#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace opweave {

enum class ErrorCode : std::uint8_t {
  invalid_argument = 1,  ///< A bad option, axis, index, name, operand count or model's file.
  shape,                 ///< An operand or destination of the wrong shape.
  dtype,                 ///< An operand or destination of the wrong element type.
  device,                ///< Operands on different devices, or on one that has no backend.
  overflow,              ///< A size that does not fit in 64 bits.
  read_only,             ///< A write to an array that cannot be written.
  overlap,               ///< A destination that overlaps itself or another destination.
  unsupported,           ///< A valid request that no kernel or format can serve.
  out_of_memory,         ///< An allocation failed or would pass a limit.
  strict,                ///< A copy or a fallback that the strict policy forbids.
  internal,              ///< A kernel or a vendor library failed.
  mismatch,              ///< In verify mode, a result that differs from the reference's.
  store,                 ///< A store cannot be read or written, or an engine cannot be saved.
};

std::string_view to_string(ErrorCode code);

/// The one exception type that opweave throws for bad input.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace opweave

#pragma GCC visibility pop
