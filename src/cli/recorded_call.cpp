#include "recorded_call.hpp"

#include <algorithm>
#include <random>

#include "opweave/extend/fields.hpp"
#include "opweave/extend/problem.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::cli {
namespace {

Dims to_dims(const Json& list) { return Dims(list.get<std::vector<std::int64_t>>()); }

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
  const DType dtype = parse_dtype(operand.at("dtype").get<std::string>());
  const Shape shape = to_dims(operand.at("shape"));
  if (operand.contains("opaque"))
    fail(ErrorCode::unsupported, "an opaque layout cannot be rebuilt from a list");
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

}  // namespace

RecordedCall::RecordedCall(const Json& line)
    : op_(find_operator(line.at("op").get<std::string>())), options_(op_) {
  const Json settings = line.value("policy", Json::object());
  for (const auto& [name, value] : settings.items())
    policy_schema().set("policy", &policy, name, to_value(value));
  policy.device = parse_device(line.value("device", "cpu"));
  const Json options = line.value("options", Json::object());
  for (const auto& [name, value] : options.items()) options_.set(name, to_value(value));
  for (const Json& input : line.at("inputs")) inputs_.push_back(to_array(input, policy.device));
  for (const Json& step : line.value("epilogue", Json::array())) {
    epilogue_.then({parse_epilogue_function(step.at("function").get<std::string>()),
                    to_array(step.value("operand", Json()), policy.device)});
  }
  for (const Json& output : line.value("outputs", Json::array())) {
    outputs_.push_back({to_array(output.value("destination", Json()), policy.device),
                        to_request(output.value("request", "write"))});
  }
  if (outputs_.empty()) outputs_.resize(infer(view()).size());
}

}  // namespace opweave::cli
