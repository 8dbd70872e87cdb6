#include "support/placement.hpp"

#include <algorithm>
#include <cstring>

#include "opweave/ops/movement.hpp"
#include "opweave/transfer.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

constexpr std::int64_t kGuard = 256;
/// Bytes of all ones are NaN in every floating type.
constexpr int kPoison = 0xFF;

}  // namespace

Context& oracle() {
  static auto* const context = new Context({.only = {"reference"}});
  return *context;
}

std::optional<Descriptor> describe(const Array& model, Placement placement) {
  const DType dtype = model.dtype();
  const Shape& shape = model.shape();
  const int rank = shape.size();
  if (rank == 0 || model.size() == 0) return Descriptor(dtype, shape);
  const int channels = std::min(rank - 1, 1);
  Shape wider = shape;
  Dims strides = Descriptor(dtype, shape).strides();
  switch (placement) {
    case Placement::channels_last: return Descriptor(dtype, shape, "channels_last");
    case Placement::blocked:
      for (const std::int64_t block : {8, 4, 2}) {
        if (shape[channels] % block == 0)
          return Descriptor::dense(dtype, shape, Dims::iota(rank), {channels, block});
      }
      return std::nullopt;
    case Placement::padded_blocked: {
      std::int64_t block = 16;
      while (shape[channels] % block == 0) block *= 2;
      return Descriptor::dense(dtype, shape, Dims::iota(rank), {channels, block});
    }
    case Placement::strided_view:
      for (std::int64_t& stride : strides) stride *= 2;
      break;
    case Placement::offset_view:
      wider[channels] += 3;
      strides = Descriptor(dtype, wider, "channels_last").strides();
      break;
    case Placement::reversed:
      for (std::int64_t& stride : strides) stride = -stride;
      break;
    default: break;
  }
  return Descriptor::strided(dtype, shape, strides);
}

std::int64_t start_of(Placement placement, DType dtype) {
  return placement == Placement::misaligned    ? 1
         : placement == Placement::offset_view ? size_of(dtype)
                                               : 0;
}

Arena::Arena(std::int64_t reach)
    : handle((reach + (2 * kGuard)) / kGuard * kGuard), storage(Storage::allocate(2 * handle)) {
  std::memset(storage.data(), kPoison, storage.size());
}

Array Arena::put(const Descriptor& descriptor, std::int64_t offset, const Array& values) const {
  const Array array(storage, descriptor, handle + offset);
  const Context::Scope scope(oracle());
  if (values) copy(values, {}, into(array));
  return array;
}

Array bytes_in(const Storage& storage) { return {storage, {DType::u8, {storage.size()}}}; }

Array moved_to(const Storage& storage, const Array& array) {
  return {storage, array.descriptor(), array.data() - array.storage().data()};
}

Array on_the_cpu(const Array& array) {
  if (array.device() == Device{}) return array;
  return moved_to(bytes_in(array.storage()).to(Device{}).storage(), array);
}

void overwrite(const Array& bytes, const Array& from) {
  if (bytes.device() != Device{}) return transfer(from, bytes);
  std::memcpy(bytes.mutable_data(), from.data(), from.size());
}

Array copy_of(const Array& bytes, Device device) {
  const Array copied = Array::empty(bytes.descriptor(), device);
  overwrite(copied, bytes);
  return copied;
}

void poison(std::span<std::byte> memory) {
  if (memory.empty()) return;
  const Descriptor bytes(DType::u8, {std::ssize(memory)});
  const Array ones = Array::empty(bytes);
  std::memset(ones.mutable_data(), kPoison, memory.size());
  overwrite(Array::borrow(memory.data(), bytes, test_device()), ones);
}

}  // namespace opweave::testing
