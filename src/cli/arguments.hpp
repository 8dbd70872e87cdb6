#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "opweave/extend/text.hpp"

/// Command-line arguments of the form NAME=VALUE or VALUE, each of which belongs to one of a
/// model's inputs or outputs. `kind` is "input" or "output", for error messages.
namespace opweave::cli {

using Names = std::vector<std::string>;

template <class T>
struct Argument {
  std::optional<std::string> name;
  /// The value as it was typed.
  std::string typed;
  T value;
};

inline Argument<std::string> split_argument(const std::string& argument, const Names& names,
                                            std::string_view kind) {
  const auto name = std::ranges::find_if(
      names, [&](const std::string& each) { return argument.starts_with(each + "="); });
  if (const std::size_t sign = argument.find('=');
      name == names.end() && sign < argument.find('/')) {
    fail(ErrorCode::invalid_argument, "there is no ", kind, " '", argument.substr(0, sign),
         "', expected one of ", join(names));
  }
  if (name == names.end()) return {std::nullopt, argument, argument};
  const std::string value = argument.substr(name->size() + 1);
  return {*name, value, value};
}

/// Maps names to values. Unnamed arguments are assigned, in order, to the names in `positional`
/// that no named argument has taken.
template <class T>
std::map<std::string, T> assign(const std::vector<Argument<T>>& arguments, const Names& positional,
                                std::string_view kind) {
  std::map<std::string, T> values;
  for (const auto& [name, typed, value] : arguments) {
    if (name && !values.emplace(*name, value).second)
      fail(ErrorCode::invalid_argument, "got the ", kind, " '", *name, "' twice");
  }
  auto next = positional.begin();
  for (const auto& [name, typed, value] : arguments) {
    if (name) continue;
    while (next != positional.end() && values.contains(*next)) ++next;
    if (next == positional.end()) {
      fail(ErrorCode::invalid_argument, "no ", kind, " is left for ", typed, "; the model has ",
           positional.empty() ? "none" : join(positional));
    }
    values.emplace(*next, value);
  }
  return values;
}

/// Splits the arguments and assigns them.
inline std::map<std::string, std::string> by_name(const std::vector<std::string>& arguments,
                                                  const Names& names, const Names& positional,
                                                  std::string_view kind) {
  std::vector<Argument<std::string>> split(arguments.size());
  std::ranges::transform(arguments, split.begin(), [&](const std::string& argument) {
    return split_argument(argument, names, kind);
  });
  return assign(split, positional, kind);
}

}  // namespace opweave::cli
