#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "backends/common/elementwise/boxes.hpp"
#include "kernels/common/tape.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave {

/// A tape with the arrays that it runs on.
struct LoweredTape {
  /// In `sources`, these stand for a plan's first output and for its workspace.
  static constexpr int kOutput = -1;
  static constexpr int kWorkspace = -2;

  kernels::Tape tape;
  /// The outputs, then the inputs.
  std::vector<MapOperand> operands;
  /// For each input, its index in Arguments::inputs, or one of the above.
  std::vector<int> sources;
};

/// The address of each of a tape's operands in one run.
kernels::Pointers addresses_of(std::span<const int> sources, const Arguments& arguments,
                               std::span<void* const> outputs);

/// Lowers functors and elementwise programs to a tape. It chooses the type that each value is
/// computed in, adds the conversions between those, and allocates the registers.
class TapeBuilder {
 public:
  using Value = int;
  using FunctorScalars = std::array<double, 3>;

  Value load(int source, const MapOperand& array);
  Value number(double value);
  /// Without `scalars`, the functor gets those of the run.
  Value apply(std::string_view functor, kernels::Domain domain, std::vector<Value> arguments,
              const std::optional<FunctorScalars>& scalars = {});
  Value cast(Value value, DType to);

  /// Adds the steps [first, last) of the problem's epilogue, where `head` is the value before them,
  /// and gives the last one's value. If they end the program, it gives the program's results. The
  /// operands' layouts in the plan are made addressable.
  std::vector<Value> add_program(const Problem& problem, Plan& plan, std::optional<Value> head,
                                 std::size_t first = 0, std::optional<std::size_t> last = {});

  /// Makes a value the next output.
  void store(Value value, const MapOperand& array) { stores_.emplace_back(value, array); }
  /// Declines if the tape needs too many registers.
  LoweredTape finish() &&;

 private:
  struct Entry {
    enum class Kind : std::uint8_t { input, number, computed, cast };

    Kind kind;
    /// A computed value of a half type is f32 here, since it is not rounded.
    DType dtype;
    /// Of an input, a scalar or an instruction. For a cast, the value that it casts.
    int index;
    /// An input has none until it is first read.
    std::optional<kernels::Domain> domain = {};
  };
  struct Pending {
    kernels::Tape::Instruction instruction;
    std::vector<Value> arguments;
    Value result;
    /// The result may lie outside its dtype, and is converted to that if a step reads it.
    bool may_wrap = false;
  };

  Value add(Entry entry);
  Value emit(kernels::Tape::Instruction instruction, std::vector<Value> arguments, DType dtype);
  int scalars_at(std::span<const double> values);
  Value add_step(const ElementwiseProgram::Step& step, const Problem& call,
                 std::span<const Value> arguments);
  /// The value as an argument of an instruction in this domain.
  Value fetch(Value value, kernels::Domain domain);
  /// The operand of a cast, in a domain from which it converts exactly.
  Value fetch_for_cast(const Entry& cast);
  Value prepare_store(Value value, DType dtype);
  /// Drops the instructions that no output needs, and gives each value's last reader, or -1.
  std::vector<int> find_last_readers();

  std::vector<Entry> entries_;
  std::vector<std::pair<int, MapOperand>> inputs_;
  std::vector<Pending> instructions_;
  std::vector<std::pair<Value, MapOperand>> stores_;
  kernels::Tape tape_;
};

/// The tape of one functor, or of a copy if it has no name. `operands` has the output, then the
/// inputs.
LoweredTape tape_of(std::string_view functor, std::span<const MapOperand> operands);

/// The functor for an operator's output, given the options and the dtype of the first input.
std::string_view functor_of(const OpDef& op, int output, OptionsView options, DType dtype);

}  // namespace opweave
