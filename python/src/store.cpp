// Stores written in Python, and the library's warnings as Python's.

#include "opweave/store.hpp"

#include "bindings.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/warnings.hpp"

namespace opweave::python {
namespace {

class PythonStore : public Store {
 public:
  explicit PythonStore(nb::handle object) : object_(nb::borrow(object)), name_(class_of(object)) {}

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
      // The library treats any failure as a miss, which must not swallow Ctrl-C.
      if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
      fail(ErrorCode::store, nb::repr(error.value()).c_str());
    }
  }

  /// Only Python objects own a context, so this is released under the GIL.
  nb::object object_;
  std::string name_;
};

void warn_in_python(const std::string& message) {
  const nb::gil_scoped_acquire gil;
  // A filter that makes warnings errors cannot stop the call, which goes on as after any miss.
  if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "opweave: %s", message.c_str()) != 0)
    PyErr_WriteUnraisable(nullptr);
}

}  // namespace

std::shared_ptr<Store> to_store(nb::handle object) {
  if (object.is_none()) return nullptr;
  if (!nb::hasattr(object, "load") || !nb::hasattr(object, "save")) {
    fail(ErrorCode::invalid_argument, "Context: store is ", class_of(object),
         ", expected an object with load and save methods");
  }
  return std::make_shared<PythonStore>(object);
}

void route_warnings() {
  set_warning_handler(warn_in_python);
  nb::module_::import_("atexit").attr("register")(
      nb::cpp_function([] { set_warning_handler({}); }));
}

}  // namespace opweave::python
