#include "opweave/descriptor.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "core/checked.hpp"
#include "core/layout/encoding.hpp"
#include "core/layout/layout_tag.hpp"
#include "opweave/extend/key.hpp"

namespace opweave {
namespace {

// Leaves room to add and subtract a few offsets without checking each time.
constexpr std::int64_t kMaxBytes = std::int64_t{1} << 60;
constexpr std::int64_t kMaxBlock = 1024;

/// The number of positions that an axis's stride steps through: its size, or its number of blocks
/// if it is the blocked axis.
std::int64_t steps(const Shape& shape, Block block, int axis) {
  return axis == block.axis ? ceil_div(shape[axis], block.size) : shape[axis];
}

/// Rejects an unknown dtype, a negative size or too large an array. Axes of size 0 count as 1, so
/// that the product of any subset of the sizes cannot overflow either.
void check_shape(DType dtype, const Shape& shape) {
  if (static_cast<std::size_t>(dtype) >= choices(dtype).size()) {
    fail(ErrorCode::dtype, "dtype number ", static_cast<int>(dtype), " does not exist");
  }
  std::int64_t bytes = size_of(dtype);
  for (const std::int64_t size : shape) {
    if (size < 0) fail(ErrorCode::shape, "the shape is ", shape, ", expected no negative size");
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes) ||
        bytes > kMaxBytes) {
      fail(ErrorCode::overflow, dtype, shape, " is too large: expected at most 2^60 bytes");
    }
  }
}

void check_block(Block block, int rank) {
  if (block.size == 1) return;
  if (block.size < 1 || block.size > kMaxBlock ||
      !std::has_single_bit(static_cast<std::uint64_t>(block.size))) {
    fail(ErrorCode::invalid_argument, "the block size is ", block.size,
         ", expected a power of two up to ", kMaxBlock);
  }
  if (block.axis < 0 || block.axis >= rank) {
    fail(ErrorCode::invalid_argument, "the blocked axis is ", block.axis, ", expected one of the ",
         rank, " axes");
  }
}

Dims dense_strides(const Shape& shape, const Dims& order, Block block) {
  Dims strides = shape;
  std::int64_t stride = block.size;
  for (int i = order.size() - 1; i >= 0; --i) {
    const auto axis = static_cast<int>(order[i]);
    strides[axis] = stride;
    stride = checked_mul(stride, std::max<std::int64_t>(steps(shape, block, axis), 1));
  }
  return strides;
}

ByteRange extent_of(DType dtype, const Shape& shape, const Dims& strides, Block block) {
  if (shape.product() == 0) return {};
  ByteRange range{0, block.size * size_of(dtype)};
  for (int axis = 0; axis < shape.size(); ++axis) {
    std::int64_t reach = 0;
    const bool overflows = __builtin_mul_overflow((steps(shape, block, axis) - 1) * size_of(dtype),
                                                  strides[axis], &reach);
    if (overflows || reach < -kMaxBytes || reach > kMaxBytes ||
        range.size() + std::abs(reach) > kMaxBytes) {
      fail(ErrorCode::overflow, dtype, shape, " with strides ", strides,
           " is too large: expected it to span at most 2^60 bytes");
    }
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

/// Whether the strides are those of a dense layout in `order`. An axis with only one position is
/// ignored, because its stride never enters an address.
bool has_order(const Descriptor& d, const Dims& order) {
  const Dims expected = dense_strides(d.shape(), order, d.block());
  for (int axis = 0; axis < d.rank(); ++axis) {
    if (steps(d.shape(), d.block(), axis) > 1 && d.strides()[axis] != expected[axis]) return false;
  }
  return true;
}

Descriptor row_major(DType dtype, const Shape& shape) {
  check_shape(dtype, shape);
  Dims strides = shape;
  std::int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis)
    strides[axis] = std::exchange(stride, stride * std::max<std::int64_t>(shape[axis], 1));
  return Descriptor::strided(dtype, shape, strides);
}

/// `has_order` for the most common case, which it settles with less work.
bool has_row_major_strides(const Descriptor& d) {
  if (!d.is_strided()) return false;
  std::int64_t stride = 1;
  for (int axis = d.rank() - 1; axis >= 0; --axis) {
    if (d.shape()[axis] > 1 && d.strides()[axis] != std::exchange(stride, stride * d.shape()[axis]))
      return false;
  }
  return true;
}

/// The axes from the largest stride to the smallest. An axis with one position or a stride of 0
/// says nothing about the order, so it keeps its place.
Dims axis_order(const Descriptor& d) {
  const Dims row_major = Dims::iota(d.rank());
  const Dims channels_last = channels_last_order(d.rank());
  if (has_order(d, row_major)) return row_major;
  if (has_order(d, channels_last)) return channels_last;

  Dims places;
  for (int axis = 0; axis < d.rank(); ++axis) {
    if (steps(d.shape(), d.block(), axis) > 1 && d.strides()[axis] != 0) places.push_back(axis);
  }
  Dims sorted = places;
  std::ranges::stable_sort(sorted, std::greater(), [&](std::int64_t axis) {
    return std::abs(d.strides()[static_cast<int>(axis)]);
  });
  Dims order = row_major;
  for (int i = 0; i < places.size(); ++i) order[static_cast<int>(places[i])] = sorted[i];
  return order;
}

/// The strides and block in a form that is the same for all layouts that address the same bytes.
std::pair<Dims, Block> addressing(const Descriptor& d) {
  Dims strides = d.strides();
  Block block = d.block();
  if (d.is_blocked() && !d.is_padded() &&
      (d.shape()[block.axis] == block.size || strides[block.axis] == block.size)) {
    strides[block.axis] = 1;
    block = {};
  }
  for (int axis = 0; axis < d.rank(); ++axis) {
    if (steps(d.shape(), block, axis) == 1) strides[axis] = 0;
  }
  return {strides, block};
}

}  // namespace

Descriptor::Data::~Data() {
  for (const auto& slot : native) delete slot.load();
}

Descriptor::Descriptor(std::shared_ptr<Data> data) {
  data->size = data->shape.product();
  std::vector<std::uint64_t>& words = data->encoding;
  words.reserve(1 + (2 * data->shape.size()));
  words.push_back(static_cast<std::uint64_t>(data->dtype) | (data->shape.size() << 8) |
                  (data->opaque ? 1 << 16 : 0) | (data->block.axis << 24) |
                  (data->block.size << 32));
  words.insert(words.end(), data->shape.begin(), data->shape.end());
  for (int axis = 0; axis < data->strides.size(); ++axis)
    words.push_back(steps(data->shape, data->block, axis) > 1 ? data->strides[axis] : 0);
  if (data->opaque) {
    Key identity;
    identity.add(data->opaque->identity);
    words.insert(words.end(), identity.words().begin(), identity.words().end());
  }
  data->hash = hash_of(words);
  data_ = std::move(data);
}

Descriptor::Descriptor(DType dtype, const Shape& shape) : Descriptor(row_major(dtype, shape)) {}

Descriptor::Descriptor(DType dtype, const Shape& shape, std::string_view layout) {
  const LayoutTag tag = parse_layout_tag(layout, shape.size());
  *this = dense(dtype, shape, tag.order, tag.block);
}

Descriptor Descriptor::strided(DType dtype, const Shape& shape, const Dims& strides, Block block) {
  check_shape(dtype, shape);
  check_block(block, shape.size());
  if (strides.size() != shape.size()) {
    fail(ErrorCode::shape, "the strides are ", strides, ", expected one for each axis of ", shape);
  }
  auto data = std::make_shared<Data>();
  data->dtype = dtype;
  data->shape = shape;
  data->strides = strides;
  data->block = block.size == 1 ? Block{} : block;
  data->extent = extent_of(dtype, shape, strides, data->block);
  // The stride of an axis with one position may have any value, so a huge one is zeroed to keep
  // later arithmetic from overflowing.
  for (std::int64_t& stride : data->strides) {
    if (stride > kMaxBytes / size_of(dtype) || stride < -kMaxBytes / size_of(dtype)) stride = 0;
  }
  return Descriptor(std::move(data));
}

Descriptor Descriptor::dense(DType dtype, const Shape& shape, const Dims& order, Block block) {
  check_shape(dtype, shape);
  check_block(block, shape.size());
  if (!std::ranges::is_permutation(order, Dims::iota(shape.size()))) {
    fail(ErrorCode::invalid_argument, "the axis order is ", order, ", expected each axis of ",
         shape, " once");
  }
  return strided(dtype, shape, dense_strides(shape, order, block), block);
}

Descriptor Descriptor::opaque(DType dtype, const Shape& shape, OpaqueLayout layout,
                              DeviceType owner, std::unique_ptr<NativeDescriptor> native) {
  check_shape(dtype, shape);
  auto data = std::make_shared<Data>();
  data->dtype = dtype;
  data->shape = shape;
  data->extent = {0, layout.bytes};
  data->opaque = std::make_unique<const OpaqueLayout>(std::move(layout));
  data->native[static_cast<int>(owner)] = native.release();
  return Descriptor(std::move(data));
}

bool Descriptor::is_dense() const {
  return is_opaque() || has_row_major_strides(*this) || has_order(*this, axis_order(*this));
}

bool Descriptor::is_row_major() const {
  return is_strided() && (size() == 0 || has_row_major_strides(*this));
}

bool Descriptor::is_channels_last() const {
  return is_strided() && (size() == 0 || has_order(*this, channels_last_order(rank())));
}

std::string Descriptor::layout() const {
  if (is_opaque()) return data_->opaque->name;
  if (!is_dense()) return is_blocked() ? "blocked" : "strided";
  // A shape with axes of size 1 fits several orders, and the strides of those axes tell which was
  // meant. Such strides are in no cache key, so nothing but this name may depend on them.
  const auto has_exactly = [&](const Dims& order) {
    return strides() == dense_strides(shape(), order, block());
  };
  const bool meant_channels_last =
      has_exactly(channels_last_order(rank())) && !has_exactly(Dims::iota(rank()));
  return to_string(
      LayoutTag{meant_channels_last ? channels_last_order(rank()) : axis_order(*this), block()});
}

std::int64_t Descriptor::offset_of(const Dims& index) const {
  if (is_opaque()) fail(ErrorCode::unsupported, "only its backend can address ", *this);
  std::int64_t offset = 0;
  for (int axis = 0; axis < rank(); ++axis) {
    const std::int64_t block_size = axis == block().axis ? block().size : 1;
    offset += (index[axis] / block_size * strides()[axis]) + (index[axis] % block_size);
  }
  return offset;
}

Descriptor Descriptor::like(DType dtype, const Shape& shape) const {
  return is_opaque() ? Descriptor(dtype, shape) : dense(dtype, shape, axis_order(*this), block());
}

Descriptor Descriptor::strided_like(DType dtype, const Shape& shape) const {
  if (!is_blocked()) return like(dtype, shape);
  Dims order = axis_order(*this);
  std::ranges::stable_partition(order, [&](std::int64_t axis) { return axis != block().axis; });
  return dense(dtype, shape, order);
}

bool Descriptor::matches(const Descriptor& other) const {
  if (*this == other) return true;
  if (!*this || !other || dtype() != other.dtype() || shape() != other.shape()) return false;
  if (is_strided() && other.is_strided()) return size() == 0;
  return !is_opaque() && !other.is_opaque() && addressing(*this) == addressing(other);
}

bool operator==(const Descriptor& a, const Descriptor& b) {
  return a.data_ == b.data_ ||
         (a && b && a.hash() == b.hash() && a.data_->encoding == b.data_->encoding);
}

const NativeDescriptor& Descriptor::native(DeviceType device, NativeBuilder build) const {
  auto& slot = data_->native[static_cast<int>(device)];
  const NativeDescriptor* held = slot.load(std::memory_order_acquire);
  if (held != nullptr) return *held;
  std::unique_ptr<NativeDescriptor> built = build(*this);
  return slot.compare_exchange_strong(held, built.get()) ? *built.release() : *held;
}

std::string to_string(const Descriptor& d) {
  if (!d) return "none";
  std::string result = text(d.dtype(), d.shape());
  if (d.rank() > 0) result += text(" ", d.layout());
  if (!d.is_dense()) result += to_string(d.strides());
  return result;
}

}  // namespace opweave
