#pragma once

#include <string>
#include <string_view>

#include "opweave/descriptor.hpp"

/// oneDNN's spelling of dense layouts: a letter for each axis from the outermost to the innermost,
/// in upper case if the axis is blocked, then the block's size and letter.
namespace opweave {

struct LayoutTag {
  Dims order;
  Block block = {};
};

LayoutTag parse_layout_tag(std::string_view tag, int rank);
/// Uses n, c, d, h and w for ranks 3 to 5 unless an axis other than c is blocked, and a, b, c, ...
/// otherwise.
std::string to_string(const LayoutTag& tag);

Dims channels_last_order(int rank);

}  // namespace opweave
