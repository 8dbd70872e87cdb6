#include "call.hpp"

#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "opweave/extend/text.hpp"

namespace opweave::python {
namespace {

bool is_given(nb::handle object) { return object.is_valid() && !object.is_none(); }

/// `gave_a_list`, if given, learns whether the function gave a list and not one array.
Elementwise::Body calling(nb::handle function, std::optional<bool>* gave_a_list = nullptr) {
  return [=](std::span<const Array> arrays) {
    nb::list arguments;
    for (const Array& array : arrays) arguments.append(nb::cast(array, nb::rv_policy::copy));
    const nb::object given = function(*arguments);
    if (gave_a_list != nullptr) *gave_a_list = is_list(given);
    std::vector<Array> results;
    for (const nb::handle result : as_list(given))
      results.push_back(naming("the function's result", [&] { return to_array(result); }));
    return results;
  };
}

}  // namespace

ParsedCall::ParsedCall(const OpDef& op, const nb::args& args, const nb::kwargs& kwargs)
    : op_(op), options_(op) {
  const std::vector<Field>& fields = op.options.fields;
  const std::size_t input_count = op.inputs.size();
  const auto name_of = [&](std::size_t i) -> const std::string& {
    return i < input_count ? op.inputs[i].name : fields[i - input_count].name;
  };
  std::vector<nb::handle> parameters(input_count + fields.size());
  const std::size_t leading = positional_inputs(op);
  const std::size_t positions = leading + fields.size();
  if (runs_a_program(op)) {
    set_program(args);
  } else if (args.size() > positions) {
    fail(ErrorCode::invalid_argument, op.name, ": got ", args.size(),
         " positional arguments, expected at most ", positions);
  }
  for (std::size_t i = 0; i < std::min(args.size(), positions); ++i)
    parameters[i < leading ? i : input_count + (i - leading)] = args[i];

  nb::handle out;
  nb::handle accumulate;
  nb::handle epilogue;
  nb::handle saved;
  for (const auto [key, value] : kwargs) {
    const auto name = nb::cast<std::string_view>(key);
    nb::handle* place = name == "out"                                ? &out
                        : name == "accumulate"                       ? &accumulate
                        : name == "epilogue" && !runs_a_program(op)  ? &epilogue
                        : name == "saved" && op.outputs.back().saved ? &saved
                                                                     : nullptr;
    for (std::size_t i = 0; place == nullptr && i < parameters.size(); ++i) {
      if (name_of(i) == name) place = &parameters[i];
    }
    if (place == nullptr) {
      // The keyword is unknown, so this throws an error that lists the operator's options.
      options_.set(name, {});
    } else if (std::exchange(*place, value).is_valid()) {
      fail(ErrorCode::invalid_argument, op.name, ": got ", name, " twice");
    }
  }

  set_inputs(std::span(parameters).first(input_count));
  for (std::size_t i = input_count; i < parameters.size(); ++i) {
    if (parameters[i].is_valid()) set_option(fields[i - input_count], parameters[i]);
  }
  set_outputs(out, accumulate, is_given(saved) && nb::bool_(saved));
  for (const std::size_t i : numbers_) inputs_[i] = number_on(device(), inputs_[i]);
  if (is_given(epilogue)) set_epilogue(epilogue);
}

void ParsedCall::set_option(const Field& field, nb::handle value) {
  const bool is_list_field = field.type == Field::Type::dims;
  if (is_list_field ? !has_sizes(value) : field.type != Field::Type::integer || !is_size(value)) {
    options_.set(field.name, to_value(op_.name, field.name, value));
    return;
  }
  const Sizes& sizes = sizes_.emplace_back(field.name, to_sizes(value)).sizes;
  options_.set(field.name, is_list_field ? Value(sizes.example()) : Value(sizes[0].example()));
}

Device ParsedCall::device() const {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i] && std::ranges::count(numbers_, i) == 0) return inputs_[i].device();
  }
  for (const Output& output : outputs_) {
    if (output.destination) return output.destination.device();
  }
  return Context::current().policy().device;
}

/// The dtype of a Python number given to a quantized operator, or nothing if the usual rule
/// applies. A scale is f32. A zero point has the dtype of the values that it belongs to. A result's
/// zero point has its own NumPy dtype, or else u8.
std::optional<DType> ParsedCall::quantization_dtype(std::string_view name,
                                                    nb::handle number) const {
  if (op_.name.find("quantize") == std::string::npos) return std::nullopt;
  if (name.ends_with("scale") || name == "epilogue") return DType::f32;
  if (!name.ends_with("zero_point")) return std::nullopt;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const bool owns = op_.name == "dequantize" || name == op_.inputs[i].name + "_zero_point";
    if (owns && inputs_[i]) return inputs_[i].dtype();
  }
  if (!nb::hasattr(number, "dtype")) return DType::u8;
  const nb::object dtype = number.attr("dtype");
  return parse_dtype(nb::str(nb::handle(dtype)).c_str());
}

/// Converts an argument to an array. A number for `lengths` is i64. Any other that
/// `quantization_dtype` does not cover takes the dtype of the first input that is not bool. If
/// there is none, it is bool, i64 or f32, according to its Python type.
Array ParsedCall::operand(std::string_view name, nb::handle object) const {
  try {
    if (!is_number(object)) return to_array(object);
    const nb::object number = plain_number(object);
    if (const auto dtype = quantization_dtype(name, object)) return number_as(*dtype, number);
    if (name == "lengths") return number_as(DType::i64, number);
    const auto is_data = [](const Array& a) { return a && a.dtype() != DType::boolean; };
    if (const auto data = std::ranges::find_if(inputs_, is_data); data != inputs_.end()) {
      return number_as(data->dtype(), number);
    }
    return number_as(PyBool_Check(number.ptr())                      ? DType::boolean
                     : PyLong_Check(number.ptr()) || is_size(number) ? DType::i64
                                                                     : DType::f32,
                     number);
  } catch (const Error& error) {
    fail(error.code(), op_.name, ": ", name, ": ", error.what());
  }
}

void ParsedCall::set_inputs(std::span<const nb::handle> given) {
  inputs_.reserve(given.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    const auto& [name, arity, is_late_addition] = op_.inputs[i];
    if (arity != Arity::many || !is_given(given[i])) {
      inputs_.push_back(is_given(given[i]) && !is_number(given[i]) ? operand(name, given[i])
                                                                   : Array());
    } else if (is_list(given[i])) {
      for (const nb::handle item : given[i]) {
        if (is_number(item)) numbers_.push_back(inputs_.size());
        inputs_.push_back(operand(name, item));
      }
    } else {
      fail(ErrorCode::invalid_argument, op_.name, ": ", name, " is ", class_of(given[i]),
           ", expected a list of arrays");
    }
  }
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!is_number(given[i])) continue;
    numbers_.push_back(i);
    inputs_[i] = operand(op_.inputs[i].name, given[i]);
  }
}

void ParsedCall::set_program(const nb::args& args) {
  if (args.size() < 2 || PyCallable_Check(args[0].ptr()) == 0)
    fail(ErrorCode::invalid_argument, op_.name,
         ": expected a function, and then the arrays to call it on");
  // The arrays pass through `inputs_`, so that numbers among them get their dtype and device.
  for (std::size_t i = 1; i < args.size(); ++i) {
    if (is_number(args[i])) numbers_.push_back(i - 1);
    inputs_.push_back(is_number(args[i]) ? Array() : operand("arrays", args[i]));
  }
  for (const std::size_t i : numbers_)
    inputs_[i] = number_on(device(), operand("arrays", args[i + 1]));
  numbers_.clear();
  epilogue_ = Elementwise::trace(calling(args[0], &traced_a_list_), std::exchange(inputs_, {}));
}

void ParsedCall::add_step(nb::handle step) {
  const nb::object parts = as_list(step);
  std::size_t count = nb::len(parts);
  std::string_view name;
  if (count == 0 || !nb::try_cast(parts[0], name)) {
    fail(ErrorCode::invalid_argument, op_.name, ": the epilogue has ", nb::repr(step).c_str(),
         ", expected a function, or a list of steps such as 'relu', ('add', array) or ('clamp', "
         "{'min': 0})");
  }
  const nb::object settings =
      count > 1 && is_mapping(parts[count - 1]) ? parts[--count] : nb::none();
  std::vector<Array> operands;
  for (std::size_t i = 1; i < count; ++i) {
    const Array array = operand("epilogue", parts[i]);
    operands.push_back(is_number(parts[i]) ? number_on(device(), array) : array);
  }
  naming(op_.name, [&] {
    if (settings.is_none() && operands.size() < 2) {
      epilogue_.then(name, operands.empty() ? Array() : operands[0]);
      return;
    }
    const OpDef& op = find_operator(name);
    Options options(op);
    for (const auto& [field, value] : items_of(name, settings.is_none() ? nb::dict() : settings))
      options.set(field, to_value(name, field, value));
    std::vector arguments = {epilogue_.program().last()};
    for (const Array& array : operands) arguments.push_back(epilogue_.operand(array));
    epilogue_.apply(op, arguments, options.operator OptionsView());
  });
}

void ParsedCall::set_epilogue(nb::handle steps) {
  if (PyCallable_Check(steps.ptr()) != 0) {
    Spec head = infer(view()).at(0).value();
    if (op_.quantizes && size_of(head.dtype) == 1) head.dtype = DType::f32;
    epilogue_ = Elementwise::trace_epilogue(calling(steps), head);
  } else if (is_list(steps)) {
    for (const nb::handle step : steps) add_step(step);
  } else {
    fail(ErrorCode::invalid_argument, op_.name, ": the epilogue is ", nb::repr(steps).c_str(),
         ", expected a function, or a list of steps such as 'relu' or ('add', array)");
  }
}

void ParsedCall::set_outputs(nb::handle out, nb::handle accumulate, bool saved) {
  const auto is_wanted = [&](const OutputDef& def) { return saved || !def.saved; };
  // A program is not inferred here, because in a graph its operands may include ordinary arrays.
  outputs_.resize(runs_a_program(op_) ? epilogue_.program().results().size()
                  : op_.outputs.back().arity == Arity::many
                      ? count_outputs(view())
                      : std::ranges::count_if(op_.outputs, is_wanted));
  const bool several = gives_tuple();
  // Output `i`'s item of `out` or `accumulate`. A single `accumulate` flag applies to all outputs.
  const auto item = [&](std::string_view name, nb::handle given, std::size_t i) -> nb::object {
    if (!is_given(given)) return nb::none();
    if (!several || (name == "accumulate" && !is_list(given))) return nb::borrow(given);
    if (!is_list(given) || nb::len(given) != outputs_.size()) {
      fail(ErrorCode::invalid_argument, op_.name, ": expected ", name,
           " to be a tuple with an item for each of the ", outputs_.size(), " outputs");
    }
    return given[i];
  };
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const nb::object destination = item("out", out, i);
    if (nb::isinstance<Skip>(destination)) {
      outputs_[i] = skip();
      continue;
    }
    if (is_number(destination))
      fail(ErrorCode::invalid_argument, op_.name, ": out is a number, expected an array");
    if (!destination.is_none()) outputs_[i].destination = operand("out", destination);
    const nb::object flag = item("accumulate", accumulate, i);
    if (flag.is_none()) continue;
    if (nb::hasattr(flag, "__len__")) {
      fail(ErrorCode::invalid_argument, op_.name, ": accumulate is ", class_of(flag),
           ", expected a bool");
    }
    if (nb::bool_(flag)) outputs_[i].request = Request::accumulate;
  }
}

}  // namespace opweave::python
