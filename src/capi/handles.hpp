#pragma once

#include <string>
#include <string_view>

#include "opweave/array.hpp"
#include "opweave/context.hpp"
#include "opweave/extend/schema.hpp"
#include "opweave/opweave.h"

// The definitions of the C handles that several files use.

struct ow_array {
  opweave::Array array;
};

/// A non-owning view of an options aggregate: a policy, or a call's or an engine's options. `owner`
/// names it in errors, and `shown` backs the text that ow_field_value returns.
struct ow_fields {
  const opweave::Schema& schema;
  std::string_view owner;
  void* object;
  std::string shown = {};
};

struct ow_context {
  opweave::Context context;
};

struct ow_stream {
  opweave::Stream stream;
};

namespace opweave::capi {

inline Array array_or_none(const ow_array* handle) {
  return handle != nullptr ? handle->array : Array();
}

inline Context& context_or_current(ow_context* handle) {
  return handle != nullptr ? handle->context : Context::current();
}

}  // namespace opweave::capi
