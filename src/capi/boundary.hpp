#pragma once

#include <cstdint>
#include <iterator>
#include <span>
#include <string_view>
#include <type_traits>

#include "opweave/device.hpp"
#include "opweave/dtype.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/opweave.h"

/// How errors, pointers, indices and strings pass between C and C++.
namespace opweave::capi {

/// Records the exception being handled as this thread's latest failure, and returns its status.
ow_status record_failure(const char* function) noexcept;

/// Calls a host's callback. If that fails, throws an Error with its status and its message.
void call_back(ow_operator_fn callback, void* user, ow_operands& operands);

/// Runs the body of a C function, and turns any exception into a status. Every C function that can
/// fail goes through it.
template <class Body>
ow_status guard(const char* function, const Body& body) noexcept {
  try {
    body();
    return OW_OK;
  } catch (...) {
    return record_failure(function);
  }
}

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(ErrorCode::invalid_argument, name, " is null");
  return *pointer;
}

inline std::string_view required_text(const char* string, std::string_view name) {
  return &required(string, name);
}

/// `guard` for a function whose body makes a handle.
template <class Handle, class Make>
ow_status create(const char* function, Handle** place, const Make& make) noexcept {
  return guard(function, [&] {
    required(place, "the place for the result") = nullptr;
    *place = make();
  });
}

/// Writes an optional out-parameter, unless the caller passed null for it.
template <class T>
void offer(T* place, std::type_identity_t<T> value) {
  if (place != nullptr) *place = value;
}

template <class T>
std::span<const T> list_of(const T* items, std::int32_t count, std::string_view name) {
  if (count < 0) {
    fail(ErrorCode::invalid_argument, name, " has length ", count, ", expected at least 0");
  }
  return {count == 0 ? nullptr : &required(items, name), static_cast<std::size_t>(count)};
}

template <class List>
auto& item_at(List& list, std::int32_t index, std::string_view items) {
  if (index < 0 || index >= std::ssize(list)) {
    fail(ErrorCode::invalid_argument, "the index is ", index, ", expected one of the ", list.size(),
         " ", items);
  }
  return list[index];
}

Device device_of(DLDevice device);

/// A null-terminated copy that is never freed. Only for names, of which there are few.
const char* permanent(std::string_view name);
/// The same for a dtype's name, without a search.
const char* name_of(DType dtype);

}  // namespace opweave::capi
