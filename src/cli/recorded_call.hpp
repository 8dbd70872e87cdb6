#pragma once

#include <vector>

#include "commands.hpp"
#include "opweave/invoke.hpp"
#include "opweave/policy.hpp"

namespace opweave::cli {

/// A line of an OPWEAVE_RECORD file, rebuilt as a call with the same plan cache key. Its operands
/// hold random values on the recorded device.
class RecordedCall {
 public:
  explicit RecordedCall(const Json& line);

  Call view() const { return {op_, inputs_, options_, outputs_, &epilogue_}; }

  Policy policy;

 private:
  void read_program(const Json& line);

  const OpDef& op_;
  std::vector<Array> inputs_;
  Options options_;
  std::vector<Output> outputs_;
  Epilogue epilogue_;
};

}  // namespace opweave::cli
