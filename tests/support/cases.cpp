#include "support/cases.hpp"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <random>
#include <set>

#include "core/system/environment.hpp"
#include "opweave/context.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::testing {
namespace {

void check_keys(const YAML::Node& node, const std::set<std::string>& known) {
  for (const auto& item : node) {
    const auto key = item.first.as<std::string>();
    if (!known.contains(key)) fail(ErrorCode::invalid_argument, "unknown key '", key, "'");
  }
}

Dims to_dims(const YAML::Node& node) { return Dims(node.as<std::vector<std::int64_t>>()); }

CaseInput to_input(const YAML::Node& node) {
  if (node.IsNull()) return {};
  if (node.IsSequence()) return {to_dims(node)};
  check_keys(node, {"shape", "dtype", "range", "data", "special"});
  CaseInput input{to_dims(node["shape"])};
  if (node["dtype"]) input.dtype = parse_dtype(node["dtype"].as<std::string>());
  if (node["range"]) input.range = node["range"].as<std::pair<double, double>>();
  if (node["data"]) input.data = node["data"].as<std::vector<double>>();
  input.special = node["special"].as<bool>(false);
  return input;
}

Value to_value(const YAML::Node& node) {
  if (node.IsNull()) return {};
  if (node.IsSequence()) return to_dims(node);
  if (std::int64_t integer = 0; YAML::convert<std::int64_t>::decode(node, integer)) return integer;
  if (double real = 0; YAML::convert<double>::decode(node, real)) return real;
  if (bool flag = false; YAML::convert<bool>::decode(node, flag)) return flag;
  return node.as<std::string>();
}

std::vector<DType> to_dtypes(const YAML::Node& node) {
  std::vector<DType> dtypes;
  for (const auto& name :
       node.as<std::vector<std::string>>(std::vector<std::string>{"f32", "bf16", "f16"})) {
    dtypes.push_back(parse_dtype(name));
  }
  return dtypes;
}

/// "head", "x1" for an operand, "s2" for a step, or a number.
ElementwiseProgram::Value to_program_value(const YAML::Node& node) {
  using Kind = ElementwiseProgram::Value::Kind;
  const auto name = node.as<std::string>();
  if (name == "head") return {};
  if (name[0] != 'x' && name[0] != 's') return node.as<double>();
  return {name[0] == 'x' ? Kind::operand : Kind::step, std::stoi(name.substr(1))};
}

void read_program(const YAML::Node& node, Case& c) {
  const auto add_operand = [&](const YAML::Node& operand) {
    c.epilogue_operands.push_back(to_input(operand));
    return c.epilogue.add_operand();
  };
  for (const auto& operand : node["operands"]) add_operand(operand);
  for (const auto& step : node["epilogue"]) {
    if (step.IsScalar()) {
      c.epilogue.then(step.as<std::string>());
    } else if (step.IsMap()) {
      c.epilogue.then(step.begin()->first.as<std::string>(),
                      std::array{add_operand(step.begin()->second)});
    } else {
      const OpDef& op = find_operator(step[0].as<std::string>());
      Options options(op);
      int output = 0;
      std::vector<ElementwiseProgram::Value> arguments;
      for (std::size_t i = 1; i < step.size(); ++i) {
        if (step[i].IsScalar()) arguments.push_back(to_program_value(step[i]));
        for (const auto& option : step[i]) {
          const auto name = option.first.as<std::string>();
          if (name == "output") {
            output = option.second.as<int>();
          } else {
            options.set(name, to_value(option.second));
          }
        }
      }
      c.epilogue.apply(op, arguments, options.operator OptionsView(), output);
    }
  }
  for (const auto& result : node["results"]) c.epilogue.add_result(to_program_value(result));
}

Case to_case(const OpDef& op, const std::string& name, const YAML::Node& node) {
  check_keys(node, {"inputs", "options", "epilogue", "operands", "results", "dtypes", "aliasing",
                    "benchmark", "unusual", "backward", "smooth", "torch"});
  Case result;
  result.op = &op;
  result.name = name;
  for (const auto& input : node["inputs"]) result.inputs.push_back(to_input(input));
  for (const auto& option : node["options"]) {
    result.options.emplace_back(option.first.as<std::string>(), to_value(option.second));
  }
  read_program(node, result);
  result.dtypes = to_dtypes(node["dtypes"]);
  result.aliasing = node["aliasing"].as<bool>(false);
  result.benchmark = node["benchmark"].as<bool>(false);
  result.unusual = node["unusual"].as<bool>(false);
  return result;
}

void add_with_backward(std::vector<Case>& cases, const Case& forward, const YAML::Node& node) {
  cases.push_back(forward);
  const auto all = operators();
  const auto backward = std::ranges::find(all, forward.op->name + "_backward", &OpDef::name);
  if (backward == all.end() || !forward.epilogue.empty() || !node["backward"].as<bool>(true))
    return;
  Case derived = forward;
  derived.op = *backward;
  derived.forward = std::make_shared<Case>(forward);
  std::erase_if(derived.dtypes, [](DType dtype) { return !is_floating(dtype); });
  if (!derived.dtypes.empty()) cases.push_back(derived);
}

std::vector<Case> load_cases() {
  const std::filesystem::directory_iterator folder(
      environment("OPWEAVE_CASES").value_or(OPWEAVE_CASES));
  std::vector<Case> cases;
  for (const auto& file : std::set<std::filesystem::path>(begin(folder), end(folder))) {
    for (const auto& group : YAML::LoadFile(file)) {
      std::istringstream names(group.first.as<std::string>());
      for (std::string op; names >> op;) {
        for (const auto& item : group.second) {
          const auto name = item.first.as<std::string>();
          try {
            add_with_backward(cases, to_case(find_operator(op), name, item.second), item.second);
          } catch (const std::exception& error) {
            fail(ErrorCode::invalid_argument, file.string(), ": ", op, ": ", name, ": ",
                 error.what());
          }
        }
      }
    }
  }
  return cases;
}

Array generate(const CaseInput& input, DType case_dtype, std::mt19937& random) {
  if (!input.shape) return {};
  const DType dtype = input.dtype.value_or(case_dtype);
  const auto [low, high] = input.range.value_or(is_floating(dtype)        ? std::pair(-2.0, 2.0)
                                                : dtype == DType::boolean ? std::pair(0.0, 1.0)
                                                : dtype == DType::u8 ? std::pair(0.0, 200.0)
                                                                     : std::pair(-100.0, 100.0));
  std::vector<double> values(input.shape->product());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double unit = static_cast<double>(random()) * 0x1p-32;
    values[i] = !input.data.empty()  ? input.data[i % input.data.size()]
                : is_floating(dtype) ? low + (unit * (high - low))
                                     : std::floor(low + (unit * (high - low + 1)));
  }
  if (input.special && is_floating(dtype) && !values.empty()) {
    using Limits = std::numeric_limits<double>;
    for (const double value : {Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()}) {
      values[random() % values.size()] = value;
    }
  }
  return Array::from_values(*input.shape, values).astype(dtype);
}

/// A backward operator's operands and options, found by name in the forward call.
Instance backward_instance(const OpDef& op, const Instance& forward, std::mt19937& random) {
  const std::vector<Array> results = forward.results();
  std::map<std::string, Array> arrays = {
      {"result", results[0]}, {"grad", generate({results[0].shape()}, results[0].dtype(), random)}};
  for (std::size_t i = 0; i < std::min(forward.inputs.size(), forward.op->inputs.size()); ++i) {
    arrays[forward.op->inputs[i].name] = forward.inputs[i];
  }
  for (std::size_t i = 1; i < forward.op->outputs.size(); ++i)
    arrays[forward.op->outputs[i].name] = results[i];

  Instance instance{&op, {}, Options(op)};
  for (const InputDef& input : op.inputs) instance.inputs.push_back(arrays[input.name]);
  for (const Field& field : op.options.fields) {
    const auto& shared = forward.op->options.fields;
    if (const auto same = std::ranges::find(shared, field.name, &Field::name);
        same != shared.end()) {
      instance.options.set(field.name, same->get(forward.options.data()));
    } else if (field.name.ends_with("_shape")) {
      instance.options.set(field.name,
                           arrays.at(field.name.substr(0, field.name.size() - 6)).shape());
    }
  }
  return instance;
}

}  // namespace

std::vector<Array> Instance::operands() const {
  std::vector<Array> all = inputs;
  all.insert(all.end(), epilogue.operands().begin(), epilogue.operands().end());
  return all;
}

Instance Instance::with_operands(const std::function<Array(const Array&)>& change) const {
  std::vector<Array> all = operands();
  for (Array& operand : all) {
    if (operand) operand = change(operand);
  }
  const auto end = all.begin() + std::ssize(inputs);
  return {op, {all.begin(), end}, options, {epilogue.program(), {end, all.end()}}};
}

Instance Instance::on(Device device) const {
  return with_operands(
      [&](const Array& array) { return array.device() != device ? array.to(device) : array; });
}

std::vector<Array> Instance::results() const {
  const Specs specs = infer(call({}));
  std::vector<Output> outputs(specs.size());
  for (std::size_t i = 0; i < std::min(specs.size(), op->outputs.size()); ++i) {
    if (const auto& spec = specs[i]; spec && op->outputs[i].updates) {
      outputs[i] = into(Array::empty({spec->dtype, spec->shape}, inputs[0].device()));
    }
  }
  std::vector<Array> arrays(outputs.size());
  invoke(call(outputs), arrays);
  return arrays;
}

Instance Case::instance(DType dtype) const {
  Context context(
      {.only = benchmark ? std::vector<std::string>{} : std::vector<std::string>{"reference"}});
  const Context::Scope scope(context);
  std::mt19937 random(forward ? 2 : 1);
  if (forward) return backward_instance(*op, forward->instance(dtype), random);
  Instance result{op, {}, Options(*op)};
  for (const CaseInput& input : inputs) result.inputs.push_back(generate(input, dtype, random));
  // An operator without inputs has only an option to take the case's dtype from.
  if (inputs.empty() && std::ranges::count(op->options.fields, "dtype", &Field::name) > 0)
    result.options.set("dtype", text(dtype));
  for (const auto& [option, value] : options) result.options.set(option, value);
  std::vector<Array> operands;
  operands.reserve(epilogue_operands.size());
  for (const CaseInput& operand : epilogue_operands)
    operands.push_back(generate(operand, dtype, random));
  result.epilogue = {epilogue, operands};
  return result;
}

const std::vector<Case>& all_cases() {
  static const std::vector<Case> cases = load_cases();
  return cases;
}

}  // namespace opweave::testing
