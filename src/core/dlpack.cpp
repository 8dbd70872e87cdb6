#include "opweave/interop/dlpack.hpp"

#include <array>
#include <memory>

#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

// The DLPack type code of each DType, in the order of that enum.
constexpr std::array<std::uint8_t, 9> kTypeCodes = {kDLFloat, kDLFloat, kDLBfloat, kDLFloat, kDLInt,
                                                    kDLUInt,  kDLInt,   kDLInt,    kDLBool};

DType dtype_from(DLDataType type) {
  for (std::size_t i = 0; i < kTypeCodes.size(); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (type.code == kTypeCodes[i] && type.bits == 8 * size_of(dtype) && type.lanes == 1)
      return dtype;
  }
  static constexpr std::string_view kKinds[] = {"int",    "uint",    "float", "handle",
                                                "bfloat", "complex", "bool"};
  fail(ErrorCode::dtype, "from_dlpack: the dtype is ",
       type.code < std::size(kKinds) ? text(kKinds[type.code])
                                     : text("code ", type.code, " of width "),
       type.bits, type.lanes == 1 ? "" : text("x", type.lanes), ", expected one of ",
       join(choices(DType{})));
}

Device device_from(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return {};
  if (device.device_type == kDLCUDA) return {DeviceType::cuda, device.device_id};
  fail(ErrorCode::device, "from_dlpack: the device type is ", static_cast<int>(device.device_type),
       ", expected CPU or CUDA");
}

Array borrow_tensor(const DLTensor& tensor, std::function<void()> release) {
  if (tensor.ndim < 0 || tensor.ndim > kMaxRank || (tensor.ndim > 0 && tensor.shape == nullptr)) {
    fail(ErrorCode::shape, "from_dlpack: the tensor has ", tensor.ndim,
         " dimensions, expected a shape of at most ", kMaxRank);
  }
  const DType dtype = dtype_from(tensor.dtype);
  const auto dims = [&](const std::int64_t* values) {
    return Dims(std::span(values, tensor.ndim));
  };
  const Descriptor descriptor =
      tensor.strides == nullptr
          ? Descriptor(dtype, dims(tensor.shape))
          : Descriptor::strided(dtype, dims(tensor.shape), dims(tensor.strides));
  void* data =
      tensor.data == nullptr ? nullptr : static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  return Array::borrow(data, descriptor, device_from(tensor.device), std::move(release));
}

template <class Managed>
Array adopt(Managed* managed) {
  if (managed == nullptr) fail(ErrorCode::invalid_argument, "from_dlpack: the tensor is null");
  return borrow_tensor(managed->dl_tensor, [managed] {
    if (managed->deleter != nullptr) managed->deleter(managed);
  });
}

template <class Managed>
Managed* lend(const Array& array) {
  if (!array) fail(ErrorCode::invalid_argument, "to_dlpack: got no array");
  if (!array.descriptor().is_strided()) {
    fail(ErrorCode::unsupported, "to_dlpack: the layout is ", array.layout(),
         ", expected a strided one; convert it with to_layout");
  }
  struct Loan {
    Managed managed;
    Array array;
    Shape shape;
    Dims strides;
  };
  const DLDevice device = to_dlpack(array.device());
  auto* loan = new Loan();
  loan->array = array;
  loan->shape = array.shape();
  loan->strides = array.descriptor().strides();
  loan->managed.manager_ctx = loan;
  loan->managed.deleter = [](Managed* self) { delete static_cast<Loan*>(self->manager_ctx); };
  loan->managed.dl_tensor = {
      .data = const_cast<std::byte*>(array.data()),
      .device = device,
      .ndim = array.rank(),
      .dtype = to_dlpack(array.dtype()),
      .shape = loan->shape.begin(),
      .strides = loan->strides.begin(),
      .byte_offset = 0,
  };
  return &loan->managed;
}

}  // namespace

Array from_dlpack(DLManagedTensorVersioned* tensor) {
  if (tensor != nullptr && tensor->version.major != DLPACK_MAJOR_VERSION) {
    fail(ErrorCode::unsupported, "from_dlpack: the DLPack version is ", tensor->version.major,
         ", expected ", DLPACK_MAJOR_VERSION);
  }
  const Array array = adopt(tensor);
  return (tensor->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0 ? array.as_read_only() : array;
}

Array from_dlpack(DLManagedTensor* tensor) { return adopt(tensor); }

Array from_dlpack(const DLTensor& tensor) { return borrow_tensor(tensor, {}); }

DLManagedTensorVersioned* to_dlpack(const Array& array) {
  auto* tensor = lend<DLManagedTensorVersioned>(array);
  tensor->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  tensor->flags = array.is_read_only() ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return tensor;
}

DLManagedTensorVersioned* to_dlpack(const Array& array, const Stream& consumer) {
  if (array) {
    array.storage().order_before(consumer);
    array.storage().note_use(consumer);
  }
  return to_dlpack(array);
}

DLManagedTensor* to_legacy_dlpack(const Array& array) {
  if (array.is_read_only()) {
    fail(ErrorCode::read_only,
         "to_dlpack: a read-only array needs a consumer of DLPack 1.0 or later");
  }
  return lend<DLManagedTensor>(array);
}

DLDevice to_dlpack(Device device) {
  if (device.type == DeviceType::symbolic)
    fail(ErrorCode::device, "to_dlpack: the array is symbolic, and has no elements");
  return {device.type == DeviceType::cpu ? kDLCPU : kDLCUDA, device.index};
}

DLDataType to_dlpack(DType dtype) {
  return {kTypeCodes[static_cast<int>(dtype)], static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

}  // namespace opweave
