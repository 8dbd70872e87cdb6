#include "settings.hpp"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "opweave/extend/fields.hpp"

namespace opweave::onnxruntime {
namespace {

/// ONNX Runtime keeps a provider's options among the session's entries, behind this.
constexpr std::string_view kPrefix = "ep.opweaveexecutionprovider.";

template <class T>
T number_in(std::string_view name, std::string_view given) {
  T number{};
  const auto [end, error] = std::from_chars(given.begin(), given.end(), number);
  if (error != std::errc() || end != given.end())
    fail(ErrorCode::invalid_argument, "the option ", name, " is '", given, "', expected a number");
  return number;
}

/// Python's `onnxruntime` passes on what `str` makes of a value, so a list may have brackets and
/// quotes around its items.
std::vector<std::string> items_in(std::string given) {
  std::erase_if(given,
                [](char c) { return std::string_view("[]()'\" ").find(c) != std::string::npos; });
  std::vector<std::string> items;
  for (const auto item : std::views::split(given, ',')) {
    if (!item.empty()) items.emplace_back(item.begin(), item.end());
  }
  return items;
}

Value value_in(const Field& field, const std::string& given) {
  if (field.optional && given == "None") return {};
  switch (field.type) {
    case Field::Type::boolean:
      if (given == "1" || given == "true" || given == "True") return true;
      if (given == "0" || given == "false" || given == "False") return false;
      fail(ErrorCode::invalid_argument, "the option ", field.name, " is '", given,
           "', expected true or false");
    case Field::Type::integer: return number_in<std::int64_t>(field.name, given);
    case Field::Type::real: return number_in<double>(field.name, given);
    case Field::Type::texts: return items_in(given);
    default: return given;
  }
}

}  // namespace

Settings::Settings(const OrtSessionOptions* session) {
  const std::unique_ptr<OrtKeyValuePairs, void (*)(OrtKeyValuePairs*)> entries(
      get(api->GetSessionOptionsConfigEntries, session), api->ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  std::size_t count = 0;
  api->GetKeyValuePairs(entries.get(), &keys, &values, &count);
  const std::vector<Field>& fields = policy_schema().fields;
  for (std::size_t i = 0; i < count; ++i) {
    if (!std::string_view(keys[i]).starts_with(kPrefix)) continue;
    const std::string_view name = keys[i] + kPrefix.size();
    if (name == "max_programs") {
      engine.max_programs = number_in<std::int64_t>(name, values[i]);
    } else if (name == "shape_cache_limit") {
      engine.shape_cache_limit = number_in<std::int64_t>(name, values[i]);
    } else {
      const auto field = std::ranges::find(fields, name, &Field::name);
      policy_schema().set("the provider's options", &policy, name,
                          field != fields.end() ? value_in(*field, values[i]) : Value());
    }
  }
  if (policy.device != Device{})
    fail(ErrorCode::unsupported, "the option device is ", policy.device, ", expected cpu");
  // A context checks the policy, and fills in its number of threads.
  engine.thread_pool = nullptr;
  policy = Context(policy).policy();
}

}  // namespace opweave::onnxruntime
