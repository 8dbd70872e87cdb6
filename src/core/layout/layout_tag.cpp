#include "core/layout/layout_tag.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "core/names.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
char to_lower(char c) { return is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c; }

std::string plain_letters(int rank) { return std::string("abcdefgh", rank); }

/// `leading` followed by spatial letters, or nothing if that cannot make `rank` letters.
std::string image_letters(std::string_view leading, int rank) {
  const auto spatial = rank - std::ssize(leading);
  if (spatial < 0 || spatial > 3) return {};
  return text(leading, std::string_view("dhw").substr(3 - spatial));
}

/// Parses `tag`, where `letters` names the axes in order. A capital must mark the blocked axis,
/// unless the whole tag is in one case.
std::optional<LayoutTag> parse_with(std::string_view tag, const std::string& letters) {
  std::string outer(tag.substr(0, letters.size()));
  const std::string_view suffix = tag.substr(outer.size());
  const char blocked = suffix.empty() ? '\0' : to_lower(suffix.back());
  const bool has_one_case =
      std::ranges::none_of(tag, is_upper) || std::ranges::none_of(tag, is_lower);
  const auto is_marked_well = [&](char c) { return is_upper(c) == (to_lower(c) == blocked); };
  if (!has_one_case && !std::ranges::all_of(outer, is_marked_well)) return std::nullopt;

  LayoutTag result;
  if (!suffix.empty()) {
    const char* last = &suffix.back();
    const auto [end, error] = std::from_chars(&suffix.front(), last, result.block.size);
    const std::size_t axis = letters.find(blocked);
    if (error != std::errc{} || end != last || axis == std::string::npos) return std::nullopt;
    result.block.axis = static_cast<int>(axis);
  }
  std::ranges::transform(outer, outer.begin(), to_lower);
  if (!std::ranges::is_permutation(outer, letters)) return std::nullopt;
  for (const char letter : outer) result.order.push_back(static_cast<int>(letters.find(letter)));
  return result;
}

}  // namespace

Dims channels_last_order(int rank) {
  Dims order = Dims::iota(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

LayoutTag parse_layout_tag(std::string_view tag, int rank) {
  static constexpr std::string_view kNames[] = {"row_major", "channels_last"};
  if (const auto named = find_name(kNames, tag))
    return {*named == 0 ? Dims::iota(rank) : channels_last_order(rank)};
  for (const std::string& letters : {plain_letters(rank), image_letters("nc", rank),
                                     image_letters("oi", rank), image_letters("goi", rank)}) {
    if (std::ssize(letters) != rank) continue;
    if (const auto parsed = parse_with(tag, letters)) return *parsed;
  }
  fail(ErrorCode::invalid_argument, "the layout is '", tag,
       "', expected row_major, channels_last or a tag for ", rank,
       " axes with at most one block, such as '", LayoutTag{Dims::iota(rank)}, "'",
       rank < 2 ? "" : text(" or '", LayoutTag{Dims::iota(rank), {1, 16}}, "'"));
}

std::string to_string(const LayoutTag& tag) {
  const int rank = tag.order.size();
  const bool blocked = tag.block.size > 1;
  const bool is_image = rank >= 3 && rank <= 5 && (!blocked || tag.block.axis == 1);
  const std::string letters = is_image ? image_letters("nc", rank) : plain_letters(rank);
  std::string result;
  for (const std::int64_t axis : tag.order) {
    const bool upper = blocked && axis == tag.block.axis;
    result += static_cast<char>(letters[axis] + (upper ? 'A' - 'a' : 0));
  }
  if (blocked) result += std::to_string(tag.block.size) + letters[tag.block.axis];
  return result;
}

}  // namespace opweave
