// What a call says about its outputs: requests, actions and epilogues.

#include "opweave/output.hpp"

#include "core/names.hpp"
#include "opweave/epilogue.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {

std::string_view to_string(Request request) {
  static constexpr std::string_view kNames[] = {"write", "accumulate", "skip"};
  return kNames[static_cast<int>(request)];
}

std::string_view to_string(Action action) {
  static constexpr std::string_view kNames[] = {"nothing", "direct", "in_place", "copy_back",
                                                "add_back"};
  return kNames[static_cast<int>(action)];
}

std::span<const std::string_view> choices(Epilogue::Function) {
  static constexpr std::string_view kNames[] = {"add",  "mul",       "relu",       "relu6",
                                                "gelu", "gelu_tanh", "silu",       "sigmoid",
                                                "tanh", "hardswish", "hardsigmoid"};
  return kNames;
}

Epilogue::Function parse_epilogue_function(std::string_view name) {
  const auto names = choices(Epilogue::Function{});
  const auto index = find_name(names, name);
  if (!index)
    fail(ErrorCode::invalid_argument, "the epilogue has '", name, "', expected one of ",
         join(names));
  return static_cast<Epilogue::Function>(*index);
}

Epilogue& Epilogue::then(Step step) {
  if (size_ == kMaxSteps) {
    fail(ErrorCode::invalid_argument, "an epilogue has at most ", kMaxSteps, " steps");
  }
  steps_[size_++] = std::move(step);
  return *this;
}

}  // namespace opweave
