// The names of core's enumerations, and numbers as text.

#include "core/names.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "opweave/device.hpp"
#include "opweave/dtype.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {

bool is_same_name(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return std::ranges::equal(a, b, {}, lower, lower);
}

std::optional<std::size_t> find_name(std::span<const std::string_view> names,
                                     std::string_view name) {
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (is_same_name(names[i], name)) return i;
  }
  return std::nullopt;
}

std::string shortest_text(double value) {
  std::array<char, 32> buffer{};
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), value).ptr};
}

std::string_view to_string(ErrorCode code) {
  static constexpr std::string_view kNames[] = {
      "invalid_argument", "shape",         "dtype",  "device",   "overflow", "read_only", "overlap",
      "unsupported",      "out_of_memory", "strict", "internal", "mismatch", "store"};
  return kNames[static_cast<int>(code) - 1];
}

std::span<const std::string_view> choices(DType) {
  static constexpr std::string_view kNames[] = {"f32", "f16", "bf16", "f64", "s8",
                                                "u8",  "i32", "i64",  "bool"};
  return kNames;
}

std::string_view to_string(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  return index < choices(dtype).size() ? choices(dtype)[index] : "invalid";
}

std::optional<DType> find_dtype(std::string_view name) {
  static constexpr std::string_view kLongNames[] = {"float32", "float16", "bfloat16", "float64",
                                                    "int8",    "uint8",   "int32",    "int64"};
  if (is_same_name(name, "i8")) return DType::s8;
  auto index = find_name(choices(DType{}), name);
  if (!index) index = find_name(kLongNames, name);
  return index ? std::optional(static_cast<DType>(*index)) : std::nullopt;
}

DType parse_dtype(std::string_view name) {
  if (const std::optional<DType> dtype = find_dtype(name)) return *dtype;
  fail(ErrorCode::invalid_argument, "the dtype is '", name, "', expected one of ",
       join(choices(DType{})));
}

Device parse_device(std::string_view name) {
  static constexpr std::string_view kTypes[] = {"cpu", "cuda"};
  const std::size_t colon = name.find(':');
  const auto type = find_name(kTypes, name.substr(0, colon));
  const std::string_view digits = colon == std::string_view::npos ? "0" : name.substr(colon + 1);
  const char* const end = digits.data() + digits.size();
  int index = -1;
  const bool is_number = std::from_chars(digits.begin(), end, index).ptr == end && index >= 0;
  if (!type || !is_number || (*type == 0 && index > 0))
    fail(ErrorCode::device, "the device is '", name, "', expected cpu, cuda or cuda:N");
  return {static_cast<DeviceType>(*type), index};
}

std::string to_string(Device device) {
  if (device.type == DeviceType::symbolic) return "symbolic";
  return device.type == DeviceType::cpu ? "cpu" : text("cuda:", device.index);
}

}  // namespace opweave
