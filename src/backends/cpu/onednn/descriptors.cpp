#include "backends/cpu/onednn/descriptors.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "core/checked.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave::onednn {
namespace {

using DataType = dnnl::memory::data_type;

// In DType's order.
constexpr std::array<DataType, 7> kDataTypes = {DataType::f32, DataType::f16, DataType::bf16,
                                                DataType::f64, DataType::s8,  DataType::u8,
                                                DataType::s32};

struct Native : NativeDescriptor {
  explicit Native(Desc held) : desc(std::move(held)) {}
  Desc desc;
};

DType to_dtype(DataType type) {
  const auto* const found = std::ranges::find(kDataTypes, type);
  if (found == kDataTypes.end()) {
    fail(ErrorCode::dtype, "oneDNN's data type number ", static_cast<int>(type), " has no dtype");
  }
  return static_cast<DType>(found - kDataTypes.begin());
}

/// The strided or blocked descriptor that says all that `desc` does, if there is one.
std::optional<Descriptor> transparent(const Desc& desc) {
  if (desc.get_format_kind() != dnnl::memory::format_kind::blocked || desc.get_inner_nblks() > 1) {
    return std::nullopt;
  }
  const Shape shape(desc.get_dims());
  Block block;
  Shape padded = shape;
  if (desc.get_inner_nblks() == 1) {
    block = {static_cast<int>(desc.get_inner_idxs()[0]), desc.get_inner_blks()[0]};
    if (!std::has_single_bit(static_cast<std::uint64_t>(block.size))) return std::nullopt;
    padded[block.axis] = round_up(shape[block.axis], block.size);
  }
  Descriptor d =
      Descriptor::strided(to_dtype(desc.get_data_type()), shape, Dims(desc.get_strides()), block);
  // Packed integer weights may have sums stored after them.
  const bool has_more = d.is_blocked() && d.is_dense() && desc.get_submemory_offset() == 0 &&
                        std::cmp_greater(desc.get_size(), d.extent().size());
  if (Shape(desc.get_padded_dims()) != padded || has_more) return std::nullopt;
  return d;
}

/// In oneDNN's spelling, such as "ABcd8b8a".
std::string tag_of(const Desc& desc) {
  if (desc.get_format_kind() != dnnl::memory::format_kind::blocked) return "opaque";
  const auto strides = desc.get_strides();
  const auto axes = desc.get_inner_idxs();
  const auto sizes = desc.get_inner_blks();
  Dims order = Dims::iota(desc.get_ndims());
  std::ranges::stable_sort(order, std::greater(), [&](std::int64_t axis) { return strides[axis]; });
  std::string tag;
  for (const std::int64_t axis : order) {
    tag += static_cast<char>((std::ranges::count(axes, axis) > 0 ? 'A' : 'a') + axis);
  }
  for (std::size_t i = 0; i < axes.size(); ++i)
    tag += std::to_string(sizes[i]) + static_cast<char>('a' + axes[i]);
  return tag;
}

/// oneDNN makes blocked descriptors only from its list of tags.
Desc find_blocked(const Descriptor& d) {
  for (int tag = dnnl_a; tag < dnnl_format_tag_last; ++tag) {
    const Desc desc(to_dims(d.shape()), to_data_type(d.dtype()),
                    static_cast<dnnl::memory::format_tag>(tag), true);
    if (desc && transparent(desc) == d) return desc;
  }
  return {};
}

Desc find_strided(const Descriptor& d) {
  if (d.rank() == 0) return {{1}, to_data_type(d.dtype()), dnnl::memory::format_tag::a};
  // oneDNN also looks at the strides of size-1 axes, which may hold anything.
  Dims strides = d.like(d.dtype(), d.shape()).strides();
  if (d.size() > 0 && !d.is_dense()) {
    for (int axis = d.rank() - 1; axis >= 0; --axis) {
      const bool last = axis + 1 == d.rank();
      strides[axis] = d.shape()[axis] > 1 ? d.strides()[axis]
                      : last              ? 1
                                          : strides[axis + 1] * d.shape()[axis + 1];
      if (strides[axis] <= 0) return {};
    }
  }
  return {to_dims(d.shape()), to_data_type(d.dtype()), to_dims(strides), true};
}

std::unique_ptr<NativeDescriptor> build_native(const Descriptor& d) {
  Desc desc = d.is_opaque() ? Desc() : d.is_blocked() ? find_blocked(d) : find_strided(d);
  if (!desc || desc.is_zero()) decline("oneDNN cannot describe ", d);
  return std::make_unique<Native>(std::move(desc));
}

}  // namespace

const dnnl::engine& engine() {
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

dnnl::memory::dims to_dims(const Dims& dims) { return {dims.begin(), dims.end()}; }

DataType to_data_type(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  if (index >= kDataTypes.size()) decline("oneDNN has no ", dtype);
  return kDataTypes[index];
}

Desc any_layout(DType dtype, const Shape& shape) {
  return {to_dims(shape), to_data_type(dtype), dnnl::memory::format_tag::any};
}

const Desc& to_desc(const Descriptor& descriptor) {
  if (!descriptor) fail(ErrorCode::invalid_argument, "to_desc: got no descriptor");
  return static_cast<const Native&>(descriptor.native(DeviceType::cpu, build_native)).desc;
}

Descriptor from_desc(const Desc& desc, const Shape& shape) {
  if (!desc || desc.is_zero() || desc.get_format_kind() == dnnl::memory::format_kind::any) {
    fail(ErrorCode::invalid_argument, "from_desc: the oneDNN descriptor has no layout yet");
  }
  if (Shape(desc.get_dims()) == shape) {
    if (std::optional<Descriptor> plain = transparent(desc)) return *plain;
  }
  const std::vector<std::uint8_t> blob = Desc(desc).get_blob();
  return Descriptor::opaque(
      to_dtype(desc.get_data_type()), shape,
      {tag_of(desc), {blob.begin(), blob.end()}, static_cast<std::int64_t>(desc.get_size())},
      DeviceType::cpu, std::make_unique<Native>(desc));
}

Descriptor from_desc(const Desc& desc) {
  return from_desc(desc, desc ? Shape(desc.get_dims()) : Shape());
}

dnnl::memory to_memory(const Array& array, const dnnl::engine& on) {
  const Desc& desc = to_desc(array.descriptor());
  if (array.device().type != DeviceType::cpu || on.get_kind() != dnnl::engine::kind::cpu) {
    fail(ErrorCode::device, "to_memory: expected an array and an engine on the CPU");
  }
  return {desc, on, const_cast<std::byte*>(array.data())};
}

Array from_memory(const dnnl::memory& memory) {
  if (!memory || memory.get_engine().get_kind() != dnnl::engine::kind::cpu) {
    fail(ErrorCode::device, "from_memory: expected a memory object on the CPU");
  }
  const Desc desc = memory.get_desc();
  const Descriptor descriptor = from_desc(desc);
  auto* data = static_cast<std::byte*>(memory.get_data_handle());
  if (desc.get_submemory_offset() != 0) {
    if (descriptor.is_opaque())
      fail(ErrorCode::unsupported, "from_memory: cannot take a part of ", descriptor);
    data += desc.get_submemory_offset() * size_of(descriptor.dtype());
  }
  return Array::borrow(static_cast<void*>(data), descriptor, {}, [memory] {});
}

}  // namespace opweave::onednn
