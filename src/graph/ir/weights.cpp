#include "graph/ir/weights.hpp"

#include <utility>

#include "core/bad_data.hpp"
#include "core/checked.hpp"
#include "core/layout/encoding.hpp"
#include "core/system/weak_registry.hpp"
#include "opweave/context.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/ops/movement.hpp"
#include "plan/backends.hpp"
#include "plan/cache/record.hpp"
#include "runtime/packed_weights.hpp"

namespace opweave::graph {

/// The frozen original, or else a packed copy of the weight.
struct Weights::Stored {
  std::shared_ptr<const Array> array;
  std::optional<Rearrangement> packing = {};
};

namespace {

/// Guards every Stored.
ForkSafeMutex& storage_mutex() {
  static auto* const mutex = new ForkSafeMutex;
  return *mutex;
}

/// Hashes a dense array's bytes in chunks, which the threads share.
std::string identity_of(const Array& dense) {
  constexpr std::int64_t kChunk = 1 << 18;
  const std::string_view bytes(reinterpret_cast<const char*>(dense.data()),
                               dense.descriptor().extent().size());
  std::vector<std::string> digests(ceil_div(std::ssize(bytes), kChunk));
  parallel_for_bytes(std::ssize(bytes), static_cast<int>(Context::current().policy().threads),
                     [&](std::int64_t begin, std::int64_t end) {
                       for (std::int64_t i = ceil_div(begin, kChunk); i * kChunk < end; ++i)
                         digests[i] = digest(bytes.substr(i * kChunk, kChunk));
                     });
  ByteWriter writer{join(digests, "")};
  for (const std::uint64_t word : encoding_of(dense.descriptor())) writer.number(word);
  return digest(writer.bytes);
}

}  // namespace

void Weights::set(const std::string& name, const Array& values) {
  if (!values || is_symbolic(values))
    fail(ErrorCode::invalid_argument, "the weight '", name, "' has no values, expected an array");
  // Weights are hashed and constant-folded on the CPU.
  Array dense = values.device() == Device{} ? values : values.to(Device{});
  if (const Descriptor& d = dense.descriptor(); !d.is_dense())
    dense = PackedWeights::snapshot(dense.to(d.like(d.dtype(), d.shape())));
  const std::string identity = identity_of(dense);
  weights_[name] = {{dense.dtype(), dense.shape()},
                    identity,
                    WeakRegistry<Stored>::shared().find_or_make(text(identity, device_), [&] {
                      return std::make_shared<Stored>(std::make_shared<Array>(freeze(dense)));
                    })};
}

std::shared_ptr<const Array> Weights::keep_only(const std::string& name,
                                                std::shared_ptr<const Array> packed,
                                                Rearrangement rearrangement) const {
  Stored& stored = *weights_.at(name).stored;
  const std::scoped_lock lock(storage_mutex());
  stored.packing = std::move(rearrangement);
  return std::exchange(stored.array, std::move(packed));
}

Array Weights::values(const std::string& name) const {
  const Weight& weight = weights_.at(name);
  std::unique_lock lock(storage_mutex());
  const auto [array, packing] = *weight.stored;
  lock.unlock();
  if (!packing) return *array;
  // The passes call this, and they do not pass on every error.
  const ReportHold hold;
  Array source = array->device() == Device{} ? *array : array->to(Device{});
  if (packing->rows) {
    if (!source.descriptor().is_strided()) source = source.to({source.dtype(), source.shape()});
    source = source.slice(0, *packing->rows);
  }
  const Array unpacked = Array::empty({weight.spec.dtype, weight.spec.shape});
  Descriptor layout = unpacked.descriptor();
  for (const views::Recipe& view : packing->views) layout = apply(view, layout).value().descriptor;
  copy(source, {}, into(Array(unpacked.storage(), layout)));
  return PackedWeights::snapshot(unpacked);
}

NamedArrays Weights::values() const {
  NamedArrays arrays;
  for (const auto& [name, weight] : weights_) arrays[name] = values(name);
  return arrays;
}

}  // namespace opweave::graph
