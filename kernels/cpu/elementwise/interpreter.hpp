#pragma once

#include <array>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "kernels/common/tape.hpp"
#include "kernels/cpu/elementwise/row_functions.hpp"

namespace opweave::kernels {

/// Runs a tape over a rectangle of operands of any types and strides, on the calling thread.
class Interpreter {
 public:
  /// Every functor of the tape must have a row function in its domain.
  explicit Interpreter(const Tape& tape);
  /// One function of the inputs that writes all the outputs, for kernels with functions of their
  /// own.
  Interpreter(RowFunction function, std::span<const Tape::Operand> operands, int outputs);

  int operands() const { return static_cast<int>(access_.size()); }

  /// The one function that does all the work on the operands' own memory, if their rows have these
  /// strides. Otherwise null.
  RowFunction only_function(const Steps& across) const;

  /// `corner` has each operand's address, and `down` and `across` its strides in bytes. The
  /// addresses are used up.
  void run(Pointers& corner, const Steps& down, const Steps& across, std::int64_t rows,
           std::int64_t columns, const Scalars& scalars) const;

 private:
  /// The most arrays of one row function.
  static constexpr int kMostRows = 8;
  static constexpr std::int64_t kNoStride = std::numeric_limits<std::int64_t>::min();

  struct Access {
    LoadRow load = nullptr;
    StoreRow store = nullptr;
    /// The stride at which functions can use the operand's own memory, if there is one.
    std::int64_t direct_stride = kNoStride;
    /// Of an element in memory, and of its value in a slot.
    std::int64_t size = 0;
    std::int64_t value_size = 0;
    /// For an output, the slot that it is stored from.
    int slot = 0;
  };
  struct Step {
    /// Null if the step only converts.
    RowFunction function = nullptr;
    /// The function's outputs, then its inputs.
    std::array<std::uint16_t, kMostRows> slots = {};
    int count = 0;
    /// Empty for those of the run.
    std::optional<Scalars> scalars = {};
    // If the result is converted: to and from elements of this size.
    StoreRow narrow = nullptr;
    LoadRow widen = nullptr;
    std::int64_t element_size = 0;
  };
  /// A number in one domain. It has a slot of its own, after the tape's.
  struct Number {
    double value;
    LoadRow fill;
  };

  void add_operands(std::span<const Tape::Operand> operands, bool is_copy);
  void size_strips(std::span<const Tape::Operand> operands, bool has_wide_values);
  /// Whether each operand's rows follow one another, or are all the same.
  bool can_join_rows(const Steps& down, const Steps& across, std::int64_t columns) const;
  /// With a `period`, the one row is joined from rows of that length.
  void run_strips(Pointers& corner, const Steps& down, const Steps& across, std::int64_t rows,
                  std::int64_t columns, const Scalars& scalars, std::int64_t period = 0) const;
  static void load_repeated(const Access& access, const std::byte* row, std::int64_t stride,
                            std::int64_t period, std::int64_t count, void* slot);
  void run_steps(void* const* slots, std::int64_t count, const Scalars& scalars) const;

  std::vector<Access> access_;
  int outputs_;
  int slots_;
  std::vector<Step> steps_;
  std::vector<Number> numbers_;
  /// The only step, if it is one function of the operands in their order, with the run's scalars.
  RowFunction only_function_ = nullptr;
  /// That function takes the operands' own integer types, and not their domain's.
  bool reads_integers_ = false;
  /// The elements of a strip, and the bytes that each slot has for one.
  std::int64_t strip_ = 0;
  std::int64_t slot_bytes_ = 0;
};

}  // namespace opweave::kernels
