#pragma once

#include <new>
#include <string>

#include "opweave/error.hpp"

namespace opweave {

/// The std::exception being handled, as an Error. Kernels, allocators and stores may be a user's.
inline Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorCode::out_of_memory, "out of memory"};
  } catch (const std::exception& error) {
    return {ErrorCode::internal, error.what()};
  }
}

/// Hands a message to the warning handler.
void warn(const std::string& message) noexcept;

}  // namespace opweave
