#include "engine/run_arrays.hpp"

#include <algorithm>

#include "opweave/extend/text.hpp"

namespace opweave::graph {
namespace {

Signature::Operand operand_of(const Array& array) {
  return array ? Signature::Operand{array.descriptor(), alignment_of(array.data())}
               : Signature::Operand{};
}

Region region_of(const Array& array) {
  return array ? Region{array.data(), &array.descriptor()} : Region{};
}

/// A skipped output has no destination, and adding to none is writing.
Signature::Operand operand_of(const Output& output) {
  if (output.request == Request::skip) return {.request = Request::skip};
  Signature::Operand operand = operand_of(output.destination);
  if (output.destination) operand.request = output.request;
  return operand;
}

}  // namespace

void check_arrays(const Graph& graph, Device device, std::span<const Array> inputs,
                  std::span<const Output> outputs) {
  const std::vector<Graph::Input>& declared = graph.inputs;
  if (inputs.size() != declared.size())
    fail(ErrorCode::invalid_argument, "run: got ", inputs.size(), " inputs, expected ",
         declared.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] && inputs[i].device() != device) {
      fail(ErrorCode::device, "run: the input '", declared[i].name, "' is on ", inputs[i].device(),
           ", expected ", device);
    }
  }
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const auto& [destination, request] = outputs[i];
    if (request > Request::skip) {
      fail(ErrorCode::invalid_argument, "run: got request number ", static_cast<int>(request),
           ", expected write, accumulate or skip");
    }
    if (!destination || request == Request::skip) continue;
    if (destination.device() != device)
      fail(ErrorCode::device, "run: output ", i, " is on ", destination.device(), ", expected ",
           device);
    check_writable({}, i, destination);
  }
}

void RunArrays::describe_outputs(std::span<const Output> outputs) {
  // Writing to a destination like a new array needs no program of its own.
  const bool all_usual = std::ranges::all_of(outputs, [](const Output& output) {
    const Array& array = output.destination;
    return output.request == Request::write &&
           (!array ||
            (array.descriptor().is_row_major() && alignment_of(array.data()) == kMaxAlignment));
  });
  signature.outputs.resize(all_usual ? 0 : outputs.size());
  for (std::size_t i = 0; i < signature.outputs.size(); ++i)
    signature.outputs[i] = operand_of(outputs[i]);

  destinations_.clear();
  for (const auto& [destination, request] : outputs)
    destinations_.push_back(request != Request::skip ? region_of(destination) : Region{});
  check_apart({}, destinations_, index_);

  signature.aliasing.clear();
  if (outputs.empty()) return;
  index_.assign(inputs_.size(), [&](std::size_t i) { return inputs_[i]; });
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Aliasing found = aliasing_of(destinations_[i], inputs_, index_);
    if (found == Aliasing{}) continue;
    signature.aliasing.resize(outputs.size());
    signature.aliasing[i] = found;
  }
}

void RunArrays::describe(std::span<const Array> inputs, std::span<const Output> outputs) {
  signature.inputs.clear();
  inputs_.clear();
  for (const Array& input : inputs) {
    signature.inputs.push_back(operand_of(input));
    inputs_.push_back(region_of(input));
  }
  describe_outputs(outputs);
}

}  // namespace opweave::graph
