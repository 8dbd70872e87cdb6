#include "boundary.hpp"

#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <new>
#include <vector>

namespace opweave::capi {
namespace {

static_assert(OW_ERROR_INVALID_ARGUMENT == static_cast<int>(ErrorCode::invalid_argument) &&
                  OW_ERROR_STORE == static_cast<int>(ErrorCode::store),
              "status codes are fixed, so a new ErrorCode goes at the end");

// The latest failure's message. A fixed buffer needs no allocation, so it can report a lack of
// memory, and it still works while the thread or the process is exiting.
thread_local std::array<char, 4096> message;
/// How often `message` has been written, which tells a callback's own message from an older one.
thread_local std::uint64_t failures = 0;

}  // namespace

ow_status record_failure(const char* function) noexcept {
  const auto record = [&](ErrorCode code, const char* what) {
    std::snprintf(message.data(), message.size(), "%s: %s", function, what);
    ++failures;
    return static_cast<ow_status>(code);
  };
  try {
    throw;
  } catch (const Error& error) {
    return record(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return record(ErrorCode::out_of_memory, "out of memory");
  } catch (const std::exception& error) {
    return record(ErrorCode::internal, error.what());
  } catch (...) {
    return record(ErrorCode::internal, "an exception of unknown type");
  }
}

void call_back(ow_operator_fn callback, void* user, ow_operands& operands) {
  const std::uint64_t failures_before = failures;
  const ow_status status = callback(user, &operands);
  if (status == OW_OK) return;
  const bool is_known = status >= OW_ERROR_INVALID_ARGUMENT && status <= OW_ERROR_STORE;
  fail(is_known ? static_cast<ErrorCode>(status) : ErrorCode::internal,
       failures != failures_before ? message.data() : text("a callback returned status ", status));
}

Device device_of(DLDevice device) {
  if (device.device_type == kDLCPU) return {};
  if (device.device_type == kDLCUDA) return {DeviceType::cuda, device.device_id};
  fail(ErrorCode::device, "DLPack's device type ", static_cast<int>(device.device_type),
       " is neither kDLCPU nor kDLCUDA");
}

const char* permanent(std::string_view name) {
  // The list only grows and is lock-free, because a forked child could inherit a held lock.
  struct Name {
    std::string text;
    const Name* next;
  };
  static std::atomic<const Name*> newest = nullptr;
  for (const Name* known = newest; known != nullptr; known = known->next) {
    if (known->text == name) return known->text.c_str();
  }
  auto* const added = new Name{std::string(name), newest};
  while (!newest.compare_exchange_weak(added->next, added)) {
  }
  return added->text.c_str();
}

const char* name_of(DType dtype) {
  static const auto* const names = [] {
    auto* const all = new std::vector<const char*>;
    for (const std::string_view name : choices(DType{})) all->push_back(permanent(name));
    return all;
  }();
  return (*names)[static_cast<std::size_t>(dtype)];
}

}  // namespace opweave::capi

const char* ow_error_message() { return opweave::capi::message.data(); }

ow_status ow_set_error(ow_status status, const char* message) {
  auto& latest = opweave::capi::message;
  const char* const given = message != nullptr ? message : "";
  const std::size_t length = strnlen(given, latest.size() - 1);
  // The message may be the latest one, or a part of it.
  std::memmove(latest.data(), given, length);
  latest[length] = '\0';
  ++opweave::capi::failures;
  return status;
}
