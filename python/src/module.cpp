#include "bindings.hpp"
#include "opweave/error.hpp"
#include "opweave/info.hpp"
#include "signals.hpp"

namespace nb = nanobind;

namespace {

void translate_error(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const opweave::Error& error) {
    const nb::handle error_type(static_cast<PyObject*>(type));
    const std::string message = error.what();
    const nb::object value =
        error_type(nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace")));
    const std::string_view code = to_string(error.code());
    value.attr("code") = nb::str(code.data(), code.size());
    PyErr_SetObject(error_type.ptr(), value.ptr());
  }
}

}  // namespace

NB_MODULE(_native, module) {
  // Arrays may rightly be alive at exit, inside another library's tensors.
  nb::set_leak_warnings(false);
  module.attr("__version__") = std::string(opweave::version()).c_str();

  nb::dict members;
  members["code"] = "";
  const nb::handle error = PyErr_NewExceptionWithDoc(
      "_native.Error", "Bad input, or a call that cannot be served. `code` names the kind.",
      PyExc_RuntimeError, members.ptr());
  error.attr("__module__") = module.attr("__name__");
  module.attr("Error") = error;
  const nb::tuple bases = nb::make_tuple(error, nb::handle(PyExc_BufferError));
  const nb::handle export_error = PyErr_NewExceptionWithDoc(
      "_native._ExportError", "An array cannot leave by DLPack.", bases.ptr(), nullptr);
  export_error.attr("__module__") = module.attr("__name__");
  module.attr("_ExportError") = export_error;
  nb::register_exception_translator(translate_error, error.ptr());

  opweave::python::route_warnings();
  opweave::python::track_main_thread();
  opweave::python::bind_arrays(module);
  opweave::python::bind_sizes(module);
  opweave::python::bind_devices(module);
  opweave::python::bind_context(module);
  opweave::python::bind_scopes(module);
  opweave::python::bind_operators(module);
  opweave::python::bind_graphs(module);
  opweave::python::bind_engines(module);
}
