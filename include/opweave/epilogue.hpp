#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "opweave/array.hpp"

#pragma GCC visibility push(default)

namespace opweave {

/// Elementwise steps that an operator applies to its result before the result is written or
/// accumulated: `Epilogue().add(shortcut).relu()`. Each computes what the operator of its name
/// does.
class Epilogue {
 public:
  enum class Function : std::uint8_t {
    add,
    mul,
    relu,
    relu6,  ///< `clamp` from 0 to 6.
    gelu,
    gelu_tanh,  ///< `gelu` with the tanh approximation.
    silu,
    sigmoid,
    tanh,
    hardswish,
    hardsigmoid,
  };

  struct Step {
    Function function = Function::relu;
    /// For add and mul: an array of the result's dtype that broadcasts to the result's shape.
    Array operand = {};
  };

  static constexpr int kMaxSteps = 4;

  Epilogue& then(Step step);
  Epilogue& add(const Array& operand) { return then({Function::add, operand}); }
  Epilogue& mul(const Array& operand) { return then({Function::mul, operand}); }
  Epilogue& relu() { return then({Function::relu}); }
  Epilogue& relu6() { return then({Function::relu6}); }
  Epilogue& gelu() { return then({Function::gelu}); }
  Epilogue& gelu_tanh() { return then({Function::gelu_tanh}); }
  Epilogue& silu() { return then({Function::silu}); }
  Epilogue& sigmoid() { return then({Function::sigmoid}); }
  Epilogue& tanh() { return then({Function::tanh}); }
  Epilogue& hardswish() { return then({Function::hardswish}); }
  Epilogue& hardsigmoid() { return then({Function::hardsigmoid}); }

  std::span<const Step> steps() const { return {steps_.data(), size_}; }

 private:
  std::array<Step, kMaxSteps> steps_;
  std::size_t size_ = 0;
};

std::span<const std::string_view> choices(Epilogue::Function);
/// Takes those names, in any letter case.
Epilogue::Function parse_epilogue_function(std::string_view name);

}  // namespace opweave

#pragma GCC visibility pop
