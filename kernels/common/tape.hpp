#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "kernels/common/element.hpp"
#include "kernels/common/loops.hpp"

namespace opweave::kernels {

/// The functors of functor_table.inc. A functor's number is its place here.
inline constexpr std::string_view kFunctorNames[] = {
#define OW_FUNCTOR(name, ...) #name,
#include "kernels/common/functor_table.inc"
#undef OW_FUNCTOR
};

inline std::optional<std::uint8_t> functor_named(std::string_view name) {
  const auto* const found = std::ranges::find(kFunctorNames, name);
  if (found == std::end(kFunctorNames)) return std::nullopt;
  return static_cast<std::uint8_t>(found - kFunctorNames);
}

/// An elementwise program in the form that the CPU's and the GPU's interpreters run. For each
/// element, they load the inputs into slots, go through the instructions, and store the outputs.
/// Operand `i` has slot `i`, and the slots after the operands' are registers.
struct Tape {
  static constexpr int kMaxRegisters = 32;
  /// A source from here on is no slot, but the number `scalars[source - kFirstNumber]`.
  static constexpr int kFirstNumber = kMaxOperands + kMaxRegisters;
  static constexpr std::uint8_t kNoSource = 255;
  /// In place of a functor: the first source as it is.
  static constexpr std::uint8_t kCopy = 255;
  /// So many of the first scalars are given with each run.
  static constexpr int kRunTimeScalars = 3;

  struct Operand {
    Element element = Element::f32;
    /// The type of its values in their slot.
    Domain domain = Domain::f32;
    // For an output: whether it is added to, and the slot that it is stored from. That may be its
    // own only for the result of the last instruction, when every input has been read.
    bool accumulate = false;
    std::uint8_t slot = 0;
  };

  /// Applies a functor in `domain`, converts the result to `element`, and leaves that in the target
  /// slot as a value of `result_domain`. The conversion rounds a cast and wraps a narrow integer.
  struct Instruction {
    OW_HOST_DEVICE bool converts() const {
      return element != element_of(domain) || result_domain != domain;
    }

    std::uint8_t functor = kCopy;
    Domain domain = Domain::f32;
    Element element = Element::f32;
    Domain result_domain = Domain::f32;
    std::uint8_t target = 0;
    std::uint8_t sources[3] = {kNoSource, kNoSource, kNoSource};
    /// Where the functor's scalars start.
    std::uint8_t scalars = 0;
  };

  /// Whether it only converts one input to one output. Only such a tape takes misaligned memory.
  bool is_copy() const { return instructions.empty() && operands.size() == 2; }

  /// The outputs, then the inputs. An output may be exactly an input.
  std::vector<Operand> operands;
  int outputs = 0;
  int slots = 0;
  std::vector<Instruction> instructions;
  std::vector<double> scalars = std::vector<double>(kRunTimeScalars);
};

}  // namespace opweave::kernels
