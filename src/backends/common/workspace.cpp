#include "backends/common/workspace.hpp"

#include "core/layout/indices.hpp"
#include "opweave/storage.hpp"

namespace opweave {

WorkspacePart::WorkspacePart(Plan& plan, std::int64_t bytes)
    : offset_(round_up(plan.workspace, kStorageAlignment)), bytes_(bytes) {
  if (bytes > 0) plan.workspace = checked_add(offset_ + kAlignment - kStorageAlignment, bytes);
}

void* WorkspacePart::address(void* workspace) const {
  if (bytes_ == 0) return nullptr;
  std::byte* const start = static_cast<std::byte*>(workspace) + offset_;
  return start + (-reinterpret_cast<std::uintptr_t>(start) % kAlignment);
}

}  // namespace opweave
