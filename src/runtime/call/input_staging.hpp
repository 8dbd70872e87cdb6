#pragma once

#include <string>

#include "opweave/array.hpp"
#include "plan/route.hpp"

/// How each input reaches the kernel: the counterpart of the output planner.
namespace opweave {

enum class Staging : std::uint8_t {
  none,     ///< The kernel reads the caller's memory.
  reorder,  ///< Converted into scratch memory, for this call alone.
  packed,   ///< Converted once and kept. Only for frozen arrays, which cannot go stale.
};

Staging plan_input(const Problem& problem, const Route& route, int input);

/// Why an input is reordered on every call, for strict errors.
std::string reorder_reason(const Problem& problem, const Route& route, int input);

}  // namespace opweave
