#pragma once

#include "opweave/extend/op_def.hpp"

namespace opweave {

/// Whether the operator gained its last input after release 0.1. A key leaves that input out where
/// it is absent, so that the keys which that release stored stay valid.
inline bool has_late_input(const OpDef& op) {
  using namespace std::string_view_literals;
  return !op.inputs.empty() && op.inputs.back().name == "lengths"sv &&
         (op.name == "attention"sv || op.name == "attention_backward"sv);
}

}  // namespace opweave
