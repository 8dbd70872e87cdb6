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

bool share_bytes(const Array& a, const Array& b, std::int64_t search) {
  return overlap(region_of(a), region_of(b), search) != Overlap::no;
}

/// Checks what is not in a signature.
void check(const SharedState& shared, std::span<const Array> inputs,
           std::span<const Array> outputs) {
  const std::vector<Graph::Input>& declared = shared.graph().inputs;
  const Device device = shared.policy().device;
  if (inputs.size() != declared.size())
    fail(ErrorCode::invalid_argument, "run: got ", inputs.size(), " inputs, expected ",
         declared.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] && inputs[i].device() != device) {
      fail(ErrorCode::device, "run: the input '", declared[i].name, "' is on ", inputs[i].device(),
           ", expected ", device);
    }
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i]) continue;
    if (outputs[i].device() != device)
      fail(ErrorCode::device, "run: output ", i, " is on ", outputs[i].device(), ", expected ",
           device);
    if (outputs[i].is_read_only() && outputs[i].size() > 0)
      fail(ErrorCode::read_only, "run: output ", i,
           " is read-only, expected an array that can be written");
  }
}

}  // namespace

void RunArrays::check_apart(std::span<const Array> outputs) {
  index_.assign(outputs.size(), [&](std::size_t i) { return region_of(outputs[i]); });
  for (int i = 1; i < std::ssize(outputs); ++i) {
    index_.for_each_near(region_of(outputs[i]), [&](int j) {
      if (j < i && share_bytes(outputs[i], outputs[j], kThoroughSearch))
        fail(ErrorCode::overlap, "run: output ", i, " overlaps output ", j,
             ", expected separate destinations");
    });
  }
}

void RunArrays::find_overlaps(std::span<const Array> inputs, std::span<const Array> outputs) {
  signature.overlaps.clear();
  if (outputs.empty()) return;
  index_.assign(inputs.size(), [&](std::size_t i) { return region_of(inputs[i]); });
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Array& output = outputs[i];
    index_.for_each_near(region_of(output), [&](int j) {
      if (!share_bytes(inputs[j], output, kQuickSearch)) return;
      signature.overlaps.resize(outputs.size(), Signature::kApart);
      const bool is_that_input_alone = signature.overlaps[i] == Signature::kApart &&
                                       inputs[j].data() == output.data() &&
                                       inputs[j].descriptor().matches(output.descriptor());
      signature.overlaps[i] = is_that_input_alone ? j : Signature::kPartialOverlap;
    });
  }
}

void RunArrays::describe(const SharedState& shared, std::span<const Array> inputs,
                         std::span<const Array> outputs) {
  check(shared, inputs, outputs);
  check_apart(outputs);
  signature.inputs.resize(inputs.size());
  std::ranges::transform(inputs, signature.inputs.begin(), operand_of);
  // A destination like a new array needs no program of its own.
  const bool all_usual = std::ranges::all_of(outputs, [](const Array& output) {
    return !output ||
           (output.descriptor().is_row_major() && alignment_of(output.data()) == kMaxAlignment);
  });
  signature.outputs.resize(all_usual ? 0 : outputs.size());
  if (!all_usual) std::ranges::transform(outputs, signature.outputs.begin(), operand_of);
  find_overlaps(inputs, outputs);
}

}  // namespace opweave::graph
