// DLPack's Python protocol: capsules, which a consumer renames when it takes their tensor.

#include "opweave/interop/dlpack.hpp"

#include "bindings.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::python {
namespace {

template <class Managed>
constexpr const char* kName =
    std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";
template <class Managed>
constexpr const char* kUsedName =
    std::is_same_v<Managed, DLManagedTensor> ? "used_dltensor" : "used_dltensor_versioned";

template <class Managed>
Managed* unused_tensor(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kName<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kName<Managed>));
}

template <class Managed>
Array consume(nb::handle capsule) {
  auto* const tensor = unused_tensor<Managed>(capsule.ptr());
  if (tensor == nullptr) return {};
  Array array = from_dlpack(tensor);
  PyCapsule_SetName(capsule.ptr(), kUsedName<Managed>);
  return array;
}

template <class Managed>
nb::object wrap(Managed* tensor) {
  PyObject* capsule = PyCapsule_New(tensor, kName<Managed>, [](PyObject* self) {
    if (auto* const unused = unused_tensor<Managed>(self)) unused->deleter(unused);
  });
  if (capsule == nullptr) {
    tensor->deleter(tensor);
    throw nb::python_error();
  }
  return nb::steal(capsule);
}

nb::object ask_for_capsule(nb::handle object) {
  const nb::object method = nb::getattr(object, "__dlpack__", nb::none());
  if (method.is_none()) {
    fail(ErrorCode::invalid_argument, "got ", class_of(object),
         ", expected an array that supports DLPack");
  }
  // PyTorch exports a lazily negated view without its sign.
  if (const nb::object is_neg = nb::getattr(object, "is_neg", nb::none());
      !is_neg.is_none() && nb::cast<bool>(is_neg())) {
    fail(ErrorCode::unsupported, "got a lazily negated tensor, expected its resolve_neg()");
  }
  try {
    try {
      return method(nb::arg("max_version") =
                        nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) throw;
      return method();
    }
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    fail(ErrorCode::unsupported, class_of(object),
         " refuses DLPack export: ", nb::str(error.value()).c_str());
  }
}

}  // namespace

Array to_array(nb::handle object) {
  if (const Array* own = nullptr; !object.is_none() && nb::try_cast(object, own, false))
    return *own;
  const nb::object capsule =
      PyCapsule_CheckExact(object.ptr()) ? nb::borrow(object) : ask_for_capsule(object);
  if (Array array = consume<DLManagedTensorVersioned>(capsule)) return array;
  if (Array array = consume<DLManagedTensor>(capsule)) return array;
  fail(ErrorCode::invalid_argument, "expected a DLPack capsule that has not been used");
}

nb::object to_capsule(const Array& array, bool versioned) {
  return versioned ? wrap(to_dlpack(array)) : wrap(to_legacy_dlpack(array));
}

}  // namespace opweave::python
