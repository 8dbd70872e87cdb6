// Stores written in Python, and the library's warnings as Python's.

#include "opweave/store.hpp"

#include <map>

#include "bindings.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/warnings.hpp"

namespace opweave::python {
namespace {

/// Raises the exception again once Python code next runs. The library treats any failure of a store
/// as a cache miss, which would otherwise swallow Ctrl-C or sys.exit.
void raise_later(const nb::python_error& error) {
  const auto raise = [](void* pending) {
    const nb::object value = nb::steal(static_cast<PyObject*>(pending));
    PyErr_SetObject(value.type().ptr(), value.ptr());
    return -1;
  };
  Py_AddPendingCall(raise, error.value().inc_ref().ptr());
}

class PythonStore : public Store {
 public:
  explicit PythonStore(nb::handle object) : object_(object), name_(class_of(object)) {}

  std::optional<std::string> load(const std::string& name) override {
    return with_gil([&]() -> std::optional<std::string> {
      const nb::object found = object_.attr("load")(name.c_str());
      if (found.is_none()) return std::nullopt;
      const nb::bytes bytes(found);
      return std::string(bytes.c_str(), bytes.size());
    });
  }

  void save(const std::string& name, std::string_view bytes) override {
    with_gil([&] { object_.attr("save")(name.c_str(), nb::bytes(bytes.data(), bytes.size())); });
  }

  std::string description() const override { return name_; }

 private:
  template <class Body>
  static std::invoke_result_t<Body> with_gil(const Body& body) {
    const nb::gil_scoped_acquire gil;
    try {
      return body();
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) raise_later(error);
      fail(ErrorCode::store, nb::repr(error.value()).c_str());
    }
  }

  /// Kept alive by the contexts and engines that use the store.
  nb::handle object_;
  std::string name_;
};

/// Gives the same Store for as long as the Python object lives, so that lookups and warnings are
/// not repeated for each context.
std::shared_ptr<Store> store_of(nb::handle object) {
  static auto* const stores = new std::map<PyObject*, std::shared_ptr<Store>>;
  if (const auto found = stores->find(object.ptr()); found != stores->end()) return found->second;
  const auto store = std::make_shared<PythonStore>(object);
  try {
    const auto forget = nb::cpp_function([key = object.ptr()] { stores->erase(key); });
    nb::module_::import_("weakref").attr("finalize")(object, forget);
    stores->emplace(object.ptr(), store);
  } catch (const nb::python_error& error) {
    // Without weak references there is no telling when the object is freed, so its Store is not
    // cached.
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return store;
}

void warn_in_python(const std::string& message) {
  const nb::gil_scoped_acquire gil;
  // A filter that makes warnings errors cannot stop the call, which goes on as after any miss.
  if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "opweave: %s", message.c_str()) != 0)
    PyErr_WriteUnraisable(nullptr);
}

}  // namespace

std::shared_ptr<Store> borrow_store(std::string_view owner, nb::handle object) {
  if (object.is_none()) return nullptr;
  if (!nb::hasattr(object, "load") || !nb::hasattr(object, "save")) {
    fail(ErrorCode::invalid_argument, owner, ": store is ", class_of(object),
         ", expected an object with load and save methods");
  }
  return store_of(object);
}

std::shared_ptr<Store> to_store(nb::handle object) {
  if (object.is_none()) return nullptr;
  // Only Python objects own a context, so the last reference is released with the GIL held.
  const auto both = std::make_shared<std::pair<nb::object, std::shared_ptr<Store>>>(
      nb::borrow(object), borrow_store("Context", object));
  return {both, both->second.get()};
}

void route_warnings() {
  set_warning_handler(warn_in_python);
  nb::module_::import_("atexit").attr("register")(
      nb::cpp_function([] { set_warning_handler({}); }));
}

}  // namespace opweave::python
