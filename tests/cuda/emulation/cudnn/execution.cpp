#include "cuda/emulation/cudnn/execution.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "cuda/emulation/memory.hpp"
#include "cuda/emulation/threads.hpp"

namespace opweave::emulation {
namespace {

std::int64_t uid_of(const Description& tensor) { return tensor.get(CUDNN_ATTR_TENSOR_UNIQUE_ID); }

Shape shape_of(const Description& tensor) {
  return Shape(tensor.list(CUDNN_ATTR_TENSOR_DIMENSIONS));
}

/// Visits each element's index and a reference to it in memory.
template <class Visit>
void for_each_element(const Description& tensor, std::byte* address, const Visit& visit) {
  const std::vector<std::int64_t> strides = tensor.list(CUDNN_ATTR_TENSOR_STRIDES);
  const auto walk = [&](auto* data) {
    for_each_index(shape_of(tensor), [&](const Dims& index) {
      std::int64_t at = 0;
      for (int axis = 0; axis < index.size(); ++axis) at += index[axis] * strides[axis];
      visit(index, data[at]);
    });
  };
  switch (tensor.get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)) {
    case CUDNN_DATA_FLOAT: return walk(reinterpret_cast<float*>(address));
    case CUDNN_DATA_HALF: return walk(reinterpret_cast<__half*>(address));
    case CUDNN_DATA_BFLOAT16: return walk(reinterpret_cast<__nv_bfloat16*>(address));
    case CUDNN_DATA_INT8: return walk(reinterpret_cast<std::int8_t*>(address));
    case CUDNN_DATA_INT32: return walk(reinterpret_cast<std::int32_t*>(address));
    default: require(false, "a cuDNN tensor has a type that is not emulated");
  }
}

Values load(const Description& tensor, std::byte* address) {
  Values values(shape_of(tensor));
  for_each_element(tensor, address, [&]<class T>(const Dims& index, const T& element) {
    values[index] = static_cast<std::conditional_t<std::is_integral_v<T>, double, float>>(element);
  });
  return values;
}

void bind_tensor(const Description& tensor, Step::Tensors& tensors) {
  if (!tensor.has(CUDNN_ATTR_TENSOR_UNIQUE_ID) || tensor.is(CUDNN_ATTR_TENSOR_IS_VIRTUAL)) return;
  const auto found = tensors.addresses.find(uid_of(tensor));
  require(found != tensors.addresses.end(), "a variant pack lacks a tensor");
  const auto [uid, address] = *found;
  const bool by_value = tensor.is(CUDNN_ATTR_TENSOR_IS_BY_VALUE);
  require(is_device_memory(address) != by_value, "a cuDNN tensor is in the wrong memory");
  if (by_value) {
    tensors.values.emplace(uid, load(tensor, address));
  } else {
    const auto alignment = tensor.get(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
    require(reinterpret_cast<std::uintptr_t>(address) % alignment == 0,
            "a cuDNN tensor is less aligned than its plan was told");
  }
}

}  // namespace

void for_each_index(const Shape& shape, const std::function<void(const Dims&)>& visit) {
  Dims index = Dims::filled(shape.size(), 0);
  for (std::int64_t left = shape.product(); left > 0; --left) {
    visit(index);
    for (int axis = shape.size() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis)
      index[axis] = 0;
  }
}

Values Values::broadcast_to(const Shape& larger) const {
  if (larger == shape) return *this;
  if (data.size() == 1) return Values(larger, data[0]);
  return generate(larger, [&](const Dims& index) { return (*this)[index]; });
}

Shape Step::shape(Attribute tensor) const { return shape_of(operation.part(tensor)); }

Values Step::read(Attribute tensor) const {
  const Description& d = operation.part(tensor);
  const auto found = tensors_.values.find(uid_of(d));
  return found != tensors_.values.end() ? found->second : load(d, tensors_.addresses.at(uid_of(d)));
}

void Step::round_like(Attribute tensor, Values& values) const {
  const auto type = operation.part(tensor).get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
  if (type != CUDNN_DATA_HALF && type != CUDNN_DATA_BFLOAT16) return;
  for (double& value : values.data) {
    const auto single = static_cast<float>(value);
    value = type == CUDNN_DATA_HALF ? static_cast<float>(__half(single))
                                    : static_cast<float>(__nv_bfloat16(single));
  }
}

void Step::write(Attribute tensor, const Values& values) const {
  if (!operation.has(tensor)) return;
  const Description& d = operation.part(tensor);
  require(values.shape == shape_of(d), "a cuDNN operation's result has the wrong shape");
  if (d.is(CUDNN_ATTR_TENSOR_IS_VIRTUAL)) {
    round_like(tensor, tensors_.values.emplace(uid_of(d), values).first->second);
    return;
  }
  for_each_element(
      d, tensors_.addresses.at(uid_of(d)), [&]<class T>(const Dims& index, T& element) {
        element = static_cast<std::conditional_t<std::is_integral_v<T>, T, float>>(values[index]);
      });
}

std::function<void()> bind_graph(std::shared_ptr<const Description> graph,
                                 const Description& pack) {
  Step::Tensors tensors;
  const auto uids = pack.list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto addresses = pack.list<std::byte*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  for (std::size_t i = 0; i < uids.size(); ++i) {
    require(tensors.addresses.emplace(uids[i], addresses.at(i)).second,
            "a variant pack has a tensor twice");
  }
  for (const auto& operation : graph->parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    for (const auto& [name, parts] : operation->parts) {
      for (const auto& part : parts) bind_tensor(*part, tensors);
    }
  }
  return [graph = std::move(graph), tensors] {
    Step::Tensors own = tensors;
    for (const auto& operation : graph->parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS))
      run_operation({*operation, own});
  };
}

}  // namespace opweave::emulation
