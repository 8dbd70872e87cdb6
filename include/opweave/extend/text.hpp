#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "opweave/error.hpp"

namespace opweave {

/// The shortest text that reads back as `value`.
[[gnu::visibility("default")]] std::string shortest_text(double value);

/// A name from a file as one line that is safe to print on a terminal. Control characters,
/// bidirectional text marks, and bytes that are not UTF-8 become question marks.
[[gnu::visibility("default")]] std::string printable(std::string_view name);

/// Joins strings, numbers and anything that has a `to_string`.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string result;
  [[maybe_unused]] const auto append = [&result]<class Part>(const Part& part) {
    if constexpr (std::is_convertible_v<const Part&, std::string_view>) {
      result += std::string_view(part);
    } else if constexpr (std::is_floating_point_v<Part>) {
      result += shortest_text(part);
    } else if constexpr (std::is_integral_v<Part>) {
      result += std::to_string(part);
    } else {
      result += to_string(part);
    }
  };
  (append(parts), ...);
  return result;
}

/// The text of each item, with `separator` between them.
template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string result;
  std::string_view before;
  for (const auto& item : items) {
    result += text(before, item);
    before = separator;
  }
  return result;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, text(parts...));
}

}  // namespace opweave
