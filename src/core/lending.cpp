#include "opweave/lending.hpp"

#include <utility>

#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

/// What cuBLASLt asks of its workspace, and what the pool gives.
constexpr std::uintptr_t kAlignment = 256;

thread_local const LendingScope* innermost = nullptr;

}  // namespace

LendingScope::LendingScope(Stream stream, Allocator allocator)
    : stream_(std::move(stream)),
      allocator_(std::move(allocator)),
      outer_(std::exchange(innermost, this)) {}

LendingScope::~LendingScope() { innermost = outer_; }

Storage LendingScope::allocate(std::int64_t bytes, Device device, void* stream_handle) {
  const LendingScope* scope = innermost;
  while (scope != nullptr &&
         (scope->stream_.device() != device || scope->stream_.handle() != stream_handle)) {
    scope = scope->outer_;
  }
  if (scope == nullptr) return {};
  Storage storage;
  try {
    storage = scope->allocator_(bytes, device);
  } catch (const std::exception& error) {
    fail(ErrorCode::out_of_memory, "the allocator has no ", bytes, " bytes: ", error.what());
  }
  if (!storage) fail(ErrorCode::out_of_memory, "the allocator has no ", bytes, " bytes");
  if (storage.size() < bytes || storage.device() != device ||
      reinterpret_cast<std::uintptr_t>(storage.data()) % kAlignment != 0) {
    fail(ErrorCode::invalid_argument, "the allocator gave ", storage.size(), " bytes on ",
         storage.device(), ", expected ", bytes, " on ", device, " aligned to ", kAlignment);
  }
  return storage;
}

}  // namespace opweave
