#include <bit>
#include <optional>

#include "core/names.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

struct Character {
  char32_t code;
  std::size_t bytes;
};

/// Decodes the first character. Gives nothing unless it is valid UTF-8 in its shortest form.
std::optional<Character> first_character(std::string_view text) {
  static constexpr char32_t kLeast[] = {0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text[0]);
  const std::size_t bytes = std::countl_one(lead);
  if (bytes == 0) return Character{lead, 1};
  if (bytes < 2 || bytes > 4 || bytes > text.size()) return std::nullopt;
  char32_t code = lead & (0x7FU >> bytes);
  for (const unsigned char next : text.substr(1, bytes - 1)) {
    if (std::countl_one(next) != 1) return std::nullopt;
    code = code << 6 | (next & 0x3FU);
  }
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kLeast[bytes - 2] || code > 0x10FFFF || is_surrogate) return std::nullopt;
  return Character{code, bytes};
}

bool is_control_or_bidi(char32_t c) {
  const bool is_control = c < ' ' || (c >= 0x7F && c <= 0x9F);
  // The line and paragraph separators, then the bidirectional embeddings, overrides and isolates.
  return is_control || (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

}  // namespace

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const std::optional<Character> next = first_character(text);
    if (!next) return false;
    text.remove_prefix(next->bytes);
  }
  return true;
}

std::string printable(std::string_view name) {
  std::string result;
  while (!name.empty()) {
    const std::optional<Character> next = first_character(name);
    const std::size_t bytes = next ? next->bytes : 1;
    result += next && !is_control_or_bidi(next->code) ? name.substr(0, bytes) : "?";
    name.remove_prefix(bytes);
  }
  return result;
}

}  // namespace opweave
