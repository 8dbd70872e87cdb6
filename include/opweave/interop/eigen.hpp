#pragma once

#include <Eigen/Core>
#include <unsupported/Eigen/CXX11/Tensor>

#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "opweave/array.hpp"
#include "opweave/extend/text.hpp"

/// Eigen's matrices, blocks and tensors as arrays, and back. Nothing here copies elements, and
/// what would need a copy is an error. The library itself does not depend on the caller's Eigen.
namespace opweave::eigen {

/// A strided view of an array's elements. With a const T it is read-only.
template <class T>
using MatrixMap =
    Eigen::Map<std::conditional_t<std::is_const_v<T>, const Eigen::MatrixX<std::remove_const_t<T>>,
                                  Eigen::MatrixX<std::remove_const_t<T>>>,
               Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

template <class T>
using VectorMap =
    Eigen::Map<std::conditional_t<std::is_const_v<T>, const Eigen::VectorX<std::remove_const_t<T>>,
                                  Eigen::VectorX<std::remove_const_t<T>>>,
               Eigen::Unaligned, Eigen::InnerStride<>>;

template <class T, int Rank, int Order = Eigen::RowMajor>
using TensorMap = Eigen::TensorMap<
    std::conditional_t<std::is_const_v<T>, const Eigen::Tensor<std::remove_const_t<T>, Rank, Order>,
                       Eigen::Tensor<std::remove_const_t<T>, Rank, Order>>>;

namespace detail {

template <class T>
constexpr DType dtype_for() {
  if constexpr (std::is_same_v<T, Eigen::half>) {
    return DType::f16;
  } else if constexpr (std::is_same_v<T, Eigen::bfloat16>) {
    return DType::bf16;
  } else {
    return dtype_of<T>();
  }
}

/// These have their elements in memory, which an expression such as `a + b` has not.
template <class T>
concept StoredMatrix = (static_cast<unsigned>(T::Flags) & Eigen::DirectAccessBit) != 0;
template <class T>
concept StoredTensor = requires(const T& tensor) {
  T::NumIndices;
  tensor.data();
};

/// The layout of a tensor, whose first or last axis is the innermost.
inline Descriptor dense(DType dtype, const Shape& shape, bool is_row_major) {
  Dims order;
  for (int axis = 0; axis < shape.size(); ++axis) order.insert(is_row_major ? axis : 0, axis);
  return Descriptor::dense(dtype, shape, order);
}

template <class T>
Descriptor descriptor_of(const T& source) {
  constexpr DType dtype = dtype_for<std::remove_const_t<typename T::Scalar>>();
  if constexpr (StoredTensor<T>) {
    Shape shape;
    if constexpr (T::NumIndices > 0) {
      for (int axis = 0; axis < T::NumIndices; ++axis) shape.push_back(source.dimension(axis));
    }
    return dense(dtype, shape, static_cast<int>(T::Layout) == static_cast<int>(Eigen::RowMajor));
  } else if constexpr (T::IsVectorAtCompileTime) {
    return Descriptor::strided(dtype, source.size(), source.innerStride());
  } else {
    return Descriptor::strided(dtype, {source.rows(), source.cols()},
                               {source.rowStride(), source.colStride()});
  }
}

/// Whether the object holds its elements, where a block or a map points at those of another.
template <class T>
inline constexpr bool kOwnsElements = std::is_base_of_v<Eigen::PlainObjectBase<T>, T>;
template <class T, int Rank, int Options, class Index>
inline constexpr bool kOwnsElements<Eigen::Tensor<T, Rank, Options, Index>> = true;
template <class T, class Sizes, int Options, class Index>
inline constexpr bool kOwnsElements<Eigen::TensorFixedSize<T, Sizes, Options, Index>> = true;

/// The first element, after the checks that every kind of map needs.
template <class T>
T* elements_of(std::string_view function, const Array& array, int rank) {
  constexpr DType dtype = dtype_for<std::remove_const_t<T>>();
  if (!array) fail(ErrorCode::invalid_argument, function, ": got no array");
  if (array.device() != Device{})
    fail(ErrorCode::device, function, ": got an array on ", array.device(), ", expected the CPU");
  if (array.dtype() != dtype)
    fail(ErrorCode::dtype, function, ": got dtype ", array.dtype(), ", expected ", dtype);
  if (array.rank() != rank)
    fail(ErrorCode::shape, function, ": got shape ", array.shape(), ", expected rank ", rank);
  if (!array.descriptor().is_strided()) {
    fail(ErrorCode::unsupported, function, ": got ", array.descriptor(),
         ", expected a strided layout, which to_layout gives");
  }
  if (reinterpret_cast<std::uintptr_t>(array.data()) % alignof(T) != 0)
    fail(ErrorCode::unsupported, function, ": got misaligned elements, which Eigen cannot read");
  if constexpr (std::is_const_v<T>) {
    return reinterpret_cast<T*>(array.data());
  } else {
    if (array.is_read_only()) {
      fail(ErrorCode::read_only, function,
           ": got a read-only array, which needs a const element type");
    }
    return reinterpret_cast<T*>(array.mutable_data());
  }
}

}  // namespace detail

/// An array over the elements of a Matrix, Array, Map, Ref, block, transpose, Tensor or TensorMap.
/// It is read-only if those are const. A type that is a vector at compile time gives one axis.
///
/// The caller keeps the elements alive and in place. But a Matrix, Array or Tensor that is a
/// temporary, or is passed with `std::move`, then belongs to the array. An expression such as
/// `a * b` has no elements yet: pass its `eval()`.
template <class Source>
Array from_eigen(Source&& source) {
  using T = std::remove_cvref_t<Source>;
  if constexpr (!std::is_lvalue_reference_v<Source> && detail::kOwnsElements<T>) {
    // A const temporary, such as some results of `eval()`, cannot be moved and is copied.
    const auto owner = std::make_shared<T>(std::forward<Source>(source));
    return Array::borrow(owner->data(), detail::descriptor_of(*owner), {}, [owner] {});
  } else {
    static_assert(detail::StoredMatrix<T> || detail::StoredTensor<T>,
                  "the expression has no elements yet: pass its eval()");
    return Array::borrow(source.data(), detail::descriptor_of(source));
  }
}

// The maps below do not keep the array's memory alive. T is the C++ type of the dtype, with
// Eigen::half for f16 and Eigen::bfloat16 for bf16, and must be const for a read-only array.

/// A view of an array of two axes on the CPU, with any strides.
template <class T = float>
MatrixMap<T> to_matrix(const Array& array) {
  T* const elements = detail::elements_of<T>("to_matrix", array, 2);
  const Dims& strides = array.descriptor().strides();
  return {elements, array.shape()[0], array.shape()[1], {strides[1], strides[0]}};
}

/// A view of an array of one axis on the CPU, with any stride.
template <class T = float>
VectorMap<T> to_vector(const Array& array) {
  T* const elements = detail::elements_of<T>("to_vector", array, 1);
  return {elements, array.size(), Eigen::InnerStride<>(array.descriptor().strides()[0])};
}

/// A view of an array on the CPU. Eigen's tensors have no strides, so the array must be dense in
/// the given order. For a channels-last image, pass `image.permute({0, 2, 3, 1})`.
template <class T, int Rank, int Order = Eigen::RowMajor>
TensorMap<T, Rank, Order> to_tensor(const Array& array) {
  T* const elements = detail::elements_of<T>("to_tensor", array, Rank);
  const Descriptor expected = detail::dense(array.dtype(), array.shape(), Order == Eigen::RowMajor);
  if (!array.descriptor().matches(expected))
    fail(ErrorCode::unsupported, "to_tensor: got ", array.descriptor(), ", expected ", expected);
  Eigen::DSizes<Eigen::Index, Rank> sizes;
  if constexpr (Rank > 0) {
    for (int axis = 0; axis < Rank; ++axis) sizes[axis] = array.shape()[axis];
  }
  return TensorMap<T, Rank, Order>(elements, sizes);
}

}  // namespace opweave::eigen
