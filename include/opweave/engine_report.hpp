#pragma once

#include <optional>
#include <string>
#include <vector>

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

namespace opweave {

/// One of an engine's programs, step by step.
struct EngineReport {
  struct Operand {
    Descriptor descriptor;
    /// The steps that wrote it: several for a concat that is a view, and none for an input or a
    /// constant.
    std::vector<int> steps = {};
    /// The name of the graph's input, if it is one or a view of one.
    std::string input = {};
  };
  struct Step {
    /// The name that a NodeName gave the call. It may be empty.
    std::string name;
    /// The operator with its epilogue, as "conv+add+relu", or "reorder" for a conversion.
    std::string operation;
    std::string kernel;
    std::string detail;
    /// The step's inputs, leaving out constants.
    std::vector<Operand> inputs;
    /// The first result.
    Descriptor result;
    Action action = Action::direct;
    double flops = 0;
    std::optional<double> seconds = {};
    /// With `inputs`, all the memory that the step is given: the constants that it reads, each of
    /// its results, and the bytes of its workspace.
    std::vector<Descriptor> constants = {};
    std::vector<Descriptor> results = {};
    std::int64_t workspace = 0;
  };

  std::vector<Step> steps;
  std::vector<std::pair<std::string, Operand>> outputs;
  /// The arena's size, and the most bytes of it that are live at any one step.
  std::int64_t arena = 0;
  std::int64_t peak_live = 0;
};

/// The report as a human-readable table.
std::string to_string(const EngineReport& report);
/// A picture of the steps and their layouts, in Graphviz's language.
std::string to_graphviz(const EngineReport& report);

}  // namespace opweave

#pragma GCC visibility pop
