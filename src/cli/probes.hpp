#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "opweave/invoke.hpp"

/// The small calls that `opweave selftest` makes.
namespace opweave::cli {

struct Probe {
  struct Operand {
    Shape shape;
    /// Floats are random, from `low` to 1.
    double low = -1;
    /// If not 0, the values are whole numbers below this.
    std::int64_t below = 0;
    /// If not given, the probe runs with each floating dtype in turn.
    std::optional<DType> dtype = {};
  };

  std::string op;
  std::vector<Operand> inputs;
  std::vector<std::pair<std::string, Value>> options = {};
  /// Adds an array of the first input's shape to the result, and applies a ReLU.
  bool has_epilogue = false;
};

/// Operators that share their kernels' code. Each group is one line of the report.
struct ProbeGroup {
  std::string name;
  std::vector<Probe> probes;
};

std::vector<ProbeGroup> probe_groups();

/// A call's row-major operands on the CPU, and its options.
struct ProbeCall {
  const OpDef* op;
  std::vector<Array> inputs;
  Options options;
  Epilogue epilogue = {};

  Call view(std::span<const Output> outputs) const {
    return {*op, inputs, options, outputs, &epilogue};
  }
};

/// The probe's call, and then that of its backward operator if it has one.
std::vector<ProbeCall> calls_of(const Probe& probe, DType dtype);

}  // namespace opweave::cli
