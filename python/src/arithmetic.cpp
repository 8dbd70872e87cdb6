// Python's operators on arrays. Each calls an operator of the registry, and has its rules.

#include "opweave/arithmetic.hpp"

#include <algorithm>

#include "bindings.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/graph.hpp"
#include "opweave/invoke.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/reduce.hpp"

namespace opweave::python {
namespace {

using namespace nb::literals;

/// Computes `a` and `b`, of which one is an Array. `out` is a destination or None.
using Binary = std::function<nb::object(nb::handle a, nb::handle b, nb::handle out)>;

nb::object call(const OpDef& op, const nb::tuple& arguments, nb::handle out = nb::none()) {
  const nb::dict keywords;
  if (!out.is_none()) keywords["out"] = out;
  return call_operator(op, nb::borrow<nb::args>(arguments), nb::borrow<nb::kwargs>(keywords));
}

Binary calling(std::string_view name) {
  return [op = &find_operator(name)](nb::handle a, nb::handle b, nb::handle out) {
    return call(*op, nb::make_tuple(a, b), out);
  };
}

/// Python's `/` never truncates, so integers are divided in f32, as in PyTorch.
nb::object true_divide(nb::handle a, nb::handle b, nb::handle out) {
  const OpDef& divide = find_operator("div");
  const auto is_integral = [](nb::handle operand) {
    return is_number(operand) || !is_floating(to_array(operand).dtype());
  };
  if (!is_integral(a) || !is_integral(b)) return call(divide, nb::make_tuple(a, b), out);
  const auto in_f32 = [](nb::handle operand) {
    if (is_number(operand)) return nb::borrow(operand);
    return nb::cast(without_gil([array = to_array(operand)] { return cast(array, {DType::f32}); }));
  };
  return call(divide, nb::make_tuple(in_f32(a), in_f32(b)), out);
}

/// The quotient that goes with `remainder`. For floats `floor(a / b)` is not that: `1 / 0.1` rounds
/// up to 10, although 0.1 goes into 1 only 9 times.
std::vector<Array> floor_quotient(std::span<const Array> operands) {
  const Array& a = operands[0];
  const Array& b = operands[1];
  const Array rest = fmod(a, b);
  const Array overshoot = cast(rest != remainder(a, b), {a.dtype()});
  if (!is_floating(a.dtype())) return {(a / b) - overshoot};
  return {where(b == 0, a / b, round((a - rest) / b) - overshoot)};
}

nb::object floor_divide(nb::handle a, nb::handle b, nb::handle out) {
  const Array model = to_array(nb::isinstance<Array>(a) ? a : b);
  const auto as_array = [&](nb::handle operand) {
    return is_number(operand)
               ? number_on(model.device(), number_as(model.dtype(), plain_number(operand)))
               : to_array(operand);
  };
  const Output output = out.is_none() ? Output() : into(to_array(out));
  return nb::cast(naming("//", [&] {
    const std::array operands = {as_array(a), as_array(b)};
    return without_gil([&] {
      // While a function is traced, its steps join those of the trace.
      if (std::ranges::any_of(operands, is_symbolic)) {
        const Array quotient = floor_quotient(operands)[0];
        return output.destination ? copy(quotient, {}, output) : quotient;
      }
      return elementwise(Elementwise::trace(floor_quotient, operands), {&output, 1})[0];
    });
  }));
}

/// The other side of an operator as an argument, or null if it holds no numbers at all, like None
/// or a string. Python then tries that side's own operator, and `==` compares identities. So
/// whatever might equal an element must get through here, to be compared or refused.
nb::object operand_beside(const Array& array, nb::handle other) {
  if (nb::isinstance<Array>(other) || is_number(other) || nb::hasattr(other, "__dlpack__"))
    return nb::borrow(other);
  const bool is_text = PyUnicode_Check(other.ptr()) || PyBytes_Check(other.ptr());
  if (PySequence_Check(other.ptr()) != 0 && !is_text)
    return nb::cast(list_as(array.dtype(), other, array.device()));
  if (PyNumber_Check(other.ptr()) != 0) {
    fail(ErrorCode::dtype, "got ", class_of(other),
         " beside an array, expected a bool, an int or a float");
  }
  return {};
}

enum class Form : std::uint8_t { plain, reflected, in_place };

void def_operator(nb::class_<Array>& array, std::string_view name, const Binary& function,
                  Form form = Form::plain) {
  const char* const prefix = form == Form::reflected ? "r" : form == Form::in_place ? "i" : "";
  const std::string method = text("__", prefix, name, "__");
  const auto apply = [=](nb::pointer_and_handle<Array> self, nb::handle other) -> nb::object {
    const nb::object operand = operand_beside(*self.p, other);
    if (!operand.is_valid()) return nb::not_implemented();
    if (form == Form::reflected) return function(operand, self.h, nb::none());
    if (form == Form::plain) return function(self.h, operand, nb::none());
    function(self.h, operand, self.h);
    return nb::borrow(self.h);
  };
  const char* const other = name == "eq" || name == "ne" ? "object" : "opweave.typing.Operand";
  array.def(method.c_str(), apply, nb::arg().none(),
            nb::sig(text("def ", method, "(self, other: ", other, ", /) -> Array").c_str()));
}

void def_unary(nb::class_<Array>& array, const char* method, std::string_view name) {
  array.def(
      method,
      [op = &find_operator(name)](nb::handle self) { return call(*op, nb::make_tuple(self)); },
      nb::sig(text("def ", method, "(self) -> Array").c_str()));
}

}  // namespace

void bind_arithmetic(nb::class_<Array>& array) {
  const std::pair<std::string_view, Binary> arithmetic[] = {
      {"add", calling("add")},       {"sub", calling("sub")},
      {"mul", calling("mul")},       {"truediv", true_divide},
      {"floordiv", floor_divide},    {"mod", calling("remainder")},
      {"pow", calling("pow")},       {"and", calling("bitwise_and")},
      {"or", calling("bitwise_or")}, {"xor", calling("bitwise_xor")},
      {"matmul", calling("matmul")}};
  for (const auto& [name, function] : arithmetic) {
    for (const Form form : {Form::plain, Form::reflected, Form::in_place})
      def_operator(array, name, function, form);
  }
  for (const auto& [name, op] : {std::pair("eq", "equal"),
                                 {"ne", "not_equal"},
                                 {"lt", "less"},
                                 {"le", "less_equal"},
                                 {"gt", "greater"},
                                 {"ge", "greater_equal"}})
    def_operator(array, name, calling(op));
  def_unary(array, "__neg__", "neg");
  def_unary(array, "__pos__", "copy");
  def_unary(array, "__abs__", "abs");
  def_unary(array, "__invert__", "bitwise_not");
  array.def(
      "__contains__",
      [](nb::pointer_and_handle<Array> self, nb::handle value) {
        const nb::object operand = operand_beside(*self.p, value);
        if (!operand.is_valid()) return false;
        const Array matches =
            to_array(call(find_operator("equal"), nb::make_tuple(self.h, operand)));
        return without_gil([&] { return any(matches).item<bool>(); });
      },
      "value"_a.none());
  // Between NumPy's scalars and its arrays. So `np.float32(2) * x` is an Array, as `2 * x` is, and
  // an ndarray on the left still gives an ndarray.
  array.attr("__array_priority__") = -1.0;
}

}  // namespace opweave::python
