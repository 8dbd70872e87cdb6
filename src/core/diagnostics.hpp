#pragma once

#include <new>
#include <string>

#include "opweave/error.hpp"

namespace opweave {

/// Converts the std::exception being handled to an Error. Other types of exception do arrive,
/// because kernels, allocators and stores may be a user's code.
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
