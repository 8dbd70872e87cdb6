#include "graph/ir/weights.hpp"

#include <utility>

#include "core/layout/encoding.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/ops/movement.hpp"
#include "plan/cache/record.hpp"
#include "runtime/packed_weights.hpp"

namespace opweave::graph {

void Weights::set(const std::string& name, const Array& values) {
  if (!values || is_symbolic(values))
    fail(ErrorCode::invalid_argument, "the weight '", name, "' has no values, expected an array");
  // Weights are kept and constant-folded on the CPU. A GPU holds only the copies that a program's
  // steps read.
  const Array frozen = freeze(values.device() == Device{} ? values : values.to(Device{}));
  ByteWriter identity;
  identity.number(PackedWeights::snapshot_id(frozen));
  identity.number(frozen.data() - frozen.storage().data());
  for (const std::uint64_t word : encoding_of(frozen.descriptor())) identity.number(word);
  weights_[name] = {
      {frozen.dtype(), frozen.shape()}, identity.bytes, std::make_shared<Array>(frozen)};
}

std::shared_ptr<const Array> Weights::keep_only(const std::string& name,
                                                std::shared_ptr<const Array> packed,
                                                const Dims& axes) {
  Weight& weight = weights_.at(name);
  weight.axes = axes;
  return std::exchange(weight.stored, std::move(packed));
}

Array Weights::values(const std::string& name) const {
  const auto& [spec, identity, stored, axes] = weights_.at(name);
  if (stored->is_frozen()) return *stored;
  const Array unpacked = Array::empty({spec.dtype, spec.shape});
  copy(*stored, {}, into(unpacked.permute(axes)));
  return PackedWeights::snapshot(unpacked);
}

NamedArrays Weights::values() const {
  NamedArrays arrays;
  for (const auto& [name, weight] : weights_) arrays[name] = values(name);
  return arrays;
}

}  // namespace opweave::graph
