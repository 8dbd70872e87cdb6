#pragma once

#include <dlpack/dlpack.h>

#include "opweave/array.hpp"

#pragma GCC visibility push(default)

/// Exchange with other libraries through DLPack. Nothing here copies elements.
namespace opweave {

/// Takes ownership: the tensor's deleter runs when the last view of the array is destroyed. If this
/// throws, the tensor is still the caller's. A tensor flagged read-only gives a read-only array.
Array from_dlpack(DLManagedTensorVersioned* tensor);
Array from_dlpack(DLManagedTensor* tensor);
/// Borrows the memory, which the caller keeps alive.
Array from_dlpack(const DLTensor& tensor);

/// The array must be strided. The tensor keeps the memory alive until its deleter is called.
DLManagedTensorVersioned* to_dlpack(const Array& array);
/// The same for a consumer that will use it in this stream, which is made to wait for the array.
DLManagedTensorVersioned* to_dlpack(const Array& array, const Stream& consumer);
/// For consumers older than DLPack 1.0. They have no read-only flag, so such arrays are refused.
DLManagedTensor* to_legacy_dlpack(const Array& array);

DLDevice to_dlpack(Device device);
DLDataType to_dlpack(DType dtype);

}  // namespace opweave

#pragma GCC visibility pop
