#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>

#include "opweave/context.hpp"
#include "opweave/engine.hpp"
#include "plan/tuning/tolerance.hpp"
#include "support/cases.hpp"
#include "support/placement.hpp"

/// One cell of the conformance matrix: a case, with its operands placed in memory in one way.
namespace opweave::testing {

enum class Alias : std::uint8_t {
  none,
  exact,        ///< The input has the destination's data handle and placement.
  shifted,      ///< The same, two elements further.
  other_layout  ///< The same data handle, with the axes in reverse order.
};

struct Cell {
  Placement inputs = Placement::plain;
  bool frozen = false;
  /// The output that the rest speaks of. The others are written to plain destinations.
  int output = 0;
  /// Without one, all results are new arrays.
  std::optional<Placement> destination = {};
  Request request = Request::write;
  Alias alias = Alias::none;
  int aliased_input = 0;
  bool others_skipped = false;
  /// Outputs that update an input go over that input, as they do by default.
  bool state_in_place = false;
  Precision precision = Precision::f32;
  /// The threads to plan for.
  int threads = 2;
  /// The call is the body of a graph, and an engine runs it on the kernel that it chooses.
  bool through_engine = false;
};

std::string to_string(const Cell& cell);

/// Each array's elements, and none for an absent one.
OutputValues values_of(const std::vector<Array>& results);

/// What the library makes of a call whose operands are all given, before it is checked.
Problem problem_of(const Call& call, const std::vector<Array>& operands, const Policy& policy,
                   bool has_team = true);

/// Runs cells of one instance on every kernel of the test's device that accepts them, and reports
/// what is wrong to GoogleTest: values, the action taken, and any byte changed outside the
/// destinations.
class CellRunner {
 public:
  /// Calls run on `pool`, or on OpenMP for null.
  explicit CellRunner(Instance instance, std::shared_ptr<ThreadPool> pool = {});

  /// The operator's inputs and the epilogue's operands, some perhaps absent.
  const std::vector<Array>& operands() const { return operands_; }
  /// The reference's results, absent where an output does not apply.
  const std::vector<Array>& expected() const { return expected_; }

  /// False if the cell does not exist for these shapes, such as blocks without padding for three
  /// channels.
  bool run(const Cell& cell);

 private:
  struct Placed;

  std::optional<Placed> place(const Cell& cell) const;
  /// False if the kernel declines.
  bool check(const Cell& cell, const Placed& placed, const std::string& kernel);
  void check_engine(const Cell& cell, const Placed& placed);
  /// A copy of the destination that the cell adds to, or no array.
  static Array held_before(const Cell& cell, const Placed& placed);
  /// Checks the values, and that no byte outside the destinations has changed.
  void check_results(const Cell& cell, const Placed& placed, const std::vector<Array>& results,
                     const Array& before, const Problem& problem, const std::optional<Plan>& plan);

  Instance instance_;
  std::shared_ptr<ThreadPool> pool_;
  std::optional<Engine> engine_;
  std::vector<Array> operands_;
  std::vector<Array> expected_;
  std::optional<Expectation> expectation_;
  /// By kernel, precision and threads.
  std::map<std::tuple<std::string, Precision, int>, std::unique_ptr<Context>> contexts_;
};

}  // namespace opweave::testing
