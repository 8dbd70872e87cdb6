#include <memory>

#include "boundary.hpp"
#include "handles.hpp"
#include "opweave/interop/dlpack.hpp"
#include "opweave/transfer.hpp"

using namespace opweave;
using namespace opweave::capi;

namespace {

const Array& array_of(const ow_array* handle) { return required(handle, "array").array; }

Descriptor descriptor_of(const char* dtype, int32_t rank, const int64_t* shape,
                         const char* layout) {
  return {parse_dtype(required_text(dtype, "dtype")), Shape(list_of(shape, rank, "shape")),
          required_text(layout, "layout")};
}

}  // namespace

ow_status ow_array_from_dlpack(DLManagedTensorVersioned* tensor, ow_array** array) {
  return create(__func__, array, [&] {
    // Allocate the handle first, because nothing may fail once we own the tensor.
    auto handle = std::make_unique<ow_array>();
    handle->array = from_dlpack(tensor);
    return handle.release();
  });
}

ow_status ow_array_borrow(const DLTensor* tensor, ow_array** array) {
  return create(__func__, array,
                [&] { return new ow_array{from_dlpack(required(tensor, "tensor"))}; });
}

ow_status ow_array_to_dlpack(const ow_array* array, DLManagedTensorVersioned** tensor) {
  return create(__func__, tensor, [&] { return to_dlpack(array_of(array)); });
}

ow_status ow_array_to_dlpack_for(const ow_array* array, const ow_stream* consumer,
                                 ow_context* context, DLManagedTensorVersioned** tensor) {
  return create(__func__, tensor, [&] {
    const Context::Scope scope(context_or_current(context));
    return to_dlpack(array_of(array), required(consumer, "consumer").stream);
  });
}

ow_status ow_array_empty(const char* dtype, int32_t rank, const int64_t* shape, const char* layout,
                         DLDevice device, ow_context* context, ow_array** array) {
  return create(__func__, array, [&] {
    const Context::Scope scope(context_or_current(context));
    return new ow_array{Array::empty(descriptor_of(dtype, rank, shape, layout), device_of(device))};
  });
}

ow_status ow_array_pinned(const char* dtype, int32_t rank, const int64_t* shape, const char* layout,
                          ow_array** array) {
  return create(__func__, array, [&] {
    return new ow_array{Array::pinned(descriptor_of(dtype, rank, shape, layout))};
  });
}

ow_status ow_array_to_device(const ow_array* array, DLDevice device, ow_context* context,
                             ow_array** copy) {
  return create(__func__, copy, [&] {
    const Context::Scope scope(context_or_current(context));
    return new ow_array{array_of(array).to(device_of(device))};
  });
}

ow_status ow_array_transfer(const ow_array* from, const ow_array* to, uint32_t flags,
                            ow_context* context) {
  return guard(__func__, [&] {
    if (flags != 0 && flags != OW_TRANSFER_NON_BLOCKING) {
      fail(ErrorCode::invalid_argument, "the flags are ", flags,
           ", expected 0 or OW_TRANSFER_NON_BLOCKING");
    }
    const Context::Scope scope(context_or_current(context));
    transfer(required(from, "from").array, required(to, "to").array, {.blocking = flags == 0});
  });
}

ow_status ow_array_to_layout(const ow_array* array, const char* layout, ow_context* context,
                             ow_array** copy) {
  return create(__func__, copy, [&] {
    const Context::Scope scope(context_or_current(context));
    return new ow_array{array_of(array).to_layout(required_text(layout, "layout"))};
  });
}

ow_status ow_array_freeze(const ow_array* array, ow_context* context, ow_array** frozen) {
  return create(__func__, frozen, [&] {
    const Context::Scope scope(context_or_current(context));
    return new ow_array{freeze(array_of(array))};
  });
}

void ow_array_free(ow_array* array) { delete array; }

ow_status ow_array_shape(const ow_array* array, int32_t* rank, const int64_t** shape) {
  return guard(__func__, [&] {
    const Shape& sizes = array_of(array).shape();
    int32_t& count = required(rank, "rank");
    required(shape, "shape") = sizes.begin();
    count = sizes.size();
  });
}

ow_status ow_array_strides(const ow_array* array, const int64_t** strides) {
  return guard(__func__, [&] {
    const Descriptor& descriptor = array_of(array).descriptor();
    required(strides, "strides") = descriptor.is_strided() ? descriptor.strides().begin() : nullptr;
  });
}

ow_status ow_array_dtype(const ow_array* array, const char** dtype) {
  return guard(__func__, [&] { required(dtype, "dtype") = name_of(array_of(array).dtype()); });
}

ow_status ow_array_layout(const ow_array* array, const char** layout) {
  return guard(__func__, [&] { required(layout, "layout") = permanent(array_of(array).layout()); });
}

ow_status ow_array_device(const ow_array* array, DLDevice* device) {
  return guard(__func__, [&] { required(device, "device") = to_dlpack(array_of(array).device()); });
}

ow_status ow_array_data(const ow_array* array, void** data) {
  return guard(__func__,
               [&] { required(data, "data") = const_cast<std::byte*>(array_of(array).data()); });
}

ow_status ow_array_flags(const ow_array* array, uint32_t* flags) {
  return guard(__func__, [&] {
    const Array& given = array_of(array);
    required(flags, "flags") =
        (given.is_read_only() ? OW_ARRAY_READ_ONLY : 0) | (given.is_frozen() ? OW_ARRAY_FROZEN : 0);
  });
}
