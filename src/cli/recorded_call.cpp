#include "recorded_call.hpp"

#include <algorithm>
#include <random>

#include "opweave/extend/fields.hpp"
#include "opweave/extend/problem.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::cli {
namespace {

/// Throws unless `json` is an object with every `required` key, and otherwise only `optional` ones.
/// A key in the wrong place would otherwise be ignored, and a different problem would be tuned.
void check_keys(const Json& json, std::string_view what, std::vector<std::string> required,
                const std::vector<std::string>& optional) {
  if (!json.is_object())
    fail(ErrorCode::invalid_argument, what, " is a JSON ", json.type_name(),
         ", expected an object");
  std::vector<std::string> known = required;
  known.insert(known.end(), optional.begin(), optional.end());
  for (const auto& [key, value] : json.items()) {
    if (std::ranges::count(known, key) == 0) {
      fail(ErrorCode::invalid_argument, what, " has the unknown key '", key, "', expected one of ",
           join(known));
    }
    std::erase(required, key);
  }
  if (!required.empty())
    fail(ErrorCode::invalid_argument, what, " lacks the key '", required[0], "'");
}

/// The value under `key`, or `absent` if it is missing or null. It must be of the same JSON type as
/// `absent`.
Json member(const Json& object, const std::string& key, const Json& absent) {
  Json value = object.value(key, absent);
  if (value.is_null()) return absent;
  if (std::string_view(value.type_name()) != absent.type_name()) {
    fail(ErrorCode::invalid_argument, "'", key, "' is ", value.dump(), ", expected a JSON ",
         absent.type_name());
  }
  return value;
}

const OpDef& operator_of(const Json& line) {
  const OpDef* const op =
      line.contains("op") ? &find_operator(member(line, "op", "").get<std::string>()) : nullptr;
  for (const Field& option : op != nullptr ? op->options.fields : std::vector<Field>()) {
    if (line.contains(option.name))
      fail(ErrorCode::invalid_argument, "'", option.name, "' is an option of ", op->name,
           ", expected it inside 'options'");
  }
  check_keys(line, "the line", {"op", "inputs"},
             {"options", "outputs", "epilogue", "operands", "results", "policy", "device"});
  return *op;
}

/// Checks for whole numbers, because the JSON library would silently truncate 2.5 to 2.
Dims to_dims(const Json& list) {
  const auto is_whole = [](const Json& item) {
    return item.is_number() && item == item.get<std::int64_t>();
  };
  if (!list.is_array() || !std::ranges::all_of(list, is_whole))
    fail(ErrorCode::invalid_argument, "got ", list.dump(), ", expected a list of whole numbers");
  return Dims(list.get<std::vector<std::int64_t>>());
}

Value to_value(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<std::int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json == "inf" || json == "-inf" || json == "nan") return std::stod(json.get<std::string>());
  if (json.is_string()) return json.get<std::string>();
  if (json.is_array() && !json.empty() && json[0].is_string())
    return json.get<std::vector<std::string>>();
  return to_dims(json);
}

Descriptor to_descriptor(const Json& operand) {
  check_keys(operand, "an operand", {"dtype", "shape"},
             {"layout", "strides", "block", "opaque", "alignment", "frozen"});
  const DType dtype = parse_dtype(operand.at("dtype").get<std::string>());
  const Shape shape = to_dims(operand.at("shape"));
  if (operand.contains("opaque"))
    fail(ErrorCode::unsupported, "an opaque layout cannot be rebuilt from a list");
  if (operand.contains("strides") ? operand.contains("layout") : operand.contains("block"))
    fail(ErrorCode::invalid_argument,
         "an operand takes either 'layout', or 'strides' with any 'block'");
  if (!operand.contains("strides")) return {dtype, shape, operand.value("layout", "row_major")};
  const auto [axis, size] = operand.value("block", std::pair<int, std::int64_t>(0, 1));
  return Descriptor::strided(dtype, shape, to_dims(operand.at("strides")), {axis, size});
}

/// Floats are random, so that a kernel's numbers can be checked. Integers may be indices, and stay
/// zero.
void randomize(const Array& array) {
  if (!is_floating(array.dtype())) return;
  // Where strides repeat an element, fill the memory instead of the array.
  const Descriptor& d = array.descriptor();
  const Array target =
      d.is_blocked() ? array
                     : Array(array.storage(), {d.dtype(), {d.extent().size() / size_of(d.dtype())}},
                             array.data() + d.extent().begin - array.storage().data());
  std::minstd_rand random;
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(target.size());
  std::ranges::generate(values, [&] { return uniform(random); });
  copy(Array::from_values(target.shape(), values), {d.dtype()}, into(target));
}

Array to_array(const Json& operand, Device device) {
  if (operand.is_null()) return {};
  const Descriptor d = to_descriptor(operand);
  const std::int64_t aligned =
      (kMaxAlignment - 1 - d.extent().begin) / kMaxAlignment * kMaxAlignment;
  const std::int64_t offset = aligned + (operand.value("alignment", 0U) % kMaxAlignment);
  Array bytes = Array::zeros({DType::u8, {offset + d.extent().end}});
  randomize(Array(bytes.storage(), d, offset));
  if (device != bytes.device()) bytes = bytes.to(device);
  return {(operand.value("frozen", false) ? freeze(bytes) : bytes).storage(), d, offset};
}

Request to_request(const std::string& name) {
  for (const Request request : {Request::write, Request::accumulate, Request::skip}) {
    if (to_string(request) == name) return request;
  }
  fail(ErrorCode::invalid_argument, "the request is '", name,
       "', expected write, accumulate or skip");
}

Epilogue::Value to_program_value(const Json& json) {
  using Kind = Epilogue::Value::Kind;
  if (json == "head") return Epilogue::head();
  check_keys(json, "a value of the epilogue", {}, {"number", "operand", "step"});
  if (json.size() != 1)
    fail(ErrorCode::invalid_argument, "a value of the epilogue is ", json.dump(),
         ", expected one key");
  if (json.contains("number")) {
    const Value number = to_value(json.front());
    return json.front().is_string() && std::holds_alternative<double>(number)
               ? std::get<double>(number)
               : json.front().get<double>();
  }
  return {json.contains("step") ? Kind::step : Kind::operand,
          static_cast<int>(
              std::clamp<std::int64_t>(to_dims(Json::array({json.front()}))[0], -1, 1 << 20))};
}

}  // namespace

void RecordedCall::read_program(const Json& line) {
  for (const Json& operand : member(line, "operands", Json::array()))
    epilogue_.operand(to_array(operand, policy.device));
  for (const Json& step : member(line, "epilogue", Json::array())) {
    if (!step.contains("arguments")) {
      check_keys(step, "a step of the epilogue", {"function"}, {"operand"});
      epilogue_.then(step.at("function").get<std::string>(),
                     to_array(step.value("operand", Json()), policy.device));
      continue;
    }
    check_keys(step, "a step of the epilogue", {"function", "arguments"}, {"options", "output"});
    const OpDef& op = find_operator(step.at("function").get<std::string>());
    Options options(op);
    const Json settings = member(step, "options", Json::object());
    for (const auto& [name, value] : settings.items()) options.set(name, to_value(value));
    std::vector<Epilogue::Value> arguments;
    for (const Json& argument : member(step, "arguments", Json::array()))
      arguments.push_back(to_program_value(argument));
    epilogue_.apply(op, arguments, options.operator OptionsView(),
                    member(step, "output", 0).get<int>());
  }
  for (const Json& result : member(line, "results", Json::array()))
    epilogue_.result(to_program_value(result));
}

RecordedCall::RecordedCall(const Json& line) : op_(operator_of(line)), options_(op_) {
  const Json settings = member(line, "policy", Json::object());
  for (const auto& [name, value] : settings.items())
    policy_schema().set("policy", &policy, name, to_value(value));
  policy.device = parse_device(line.value("device", to_string(policy.device)));
  const Json options = member(line, "options", Json::object());
  for (const auto& [name, value] : options.items()) options_.set(name, to_value(value));
  for (const Json& input : member(line, "inputs", Json::array()))
    inputs_.push_back(to_array(input, policy.device));
  read_program(line);
  for (const Json& output : member(line, "outputs", Json::array())) {
    check_keys(output, "an output", {}, {"request", "destination"});
    outputs_.push_back({to_array(output.value("destination", Json()), policy.device),
                        to_request(output.value("request", "write"))});
  }
  if (outputs_.empty()) outputs_.resize(infer(view()).size());
}

}  // namespace opweave::cli
