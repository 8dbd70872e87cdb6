#pragma once

#include <string>
#include <string_view>

#include "boundary.hpp"
#include "opweave/array.hpp"
#include "opweave/context.hpp"
#include "opweave/extend/schema.hpp"
#include "opweave/opweave.h"
#include "opweave/output.hpp"
#include "opweave/seed.hpp"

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
  std::unique_ptr<opweave::SeedScope> seed = {};
};

struct ow_stream {
  opweave::Stream stream;
};

namespace opweave {
struct ModelFile;
}  // namespace opweave

namespace opweave::capi {

inline Array array_or_none(const ow_array* handle) {
  return handle != nullptr ? handle->array : Array();
}

inline Output output_for(int32_t request, Array destination) {
  if (request == OW_WRITE) return into(std::move(destination));
  if (request == OW_ACCUMULATE) {
    if (!destination) fail(ErrorCode::invalid_argument, "destination is null");
    return add_to(std::move(destination));
  }
  if (request != OW_SKIP) {
    fail(ErrorCode::invalid_argument, "the request is ", request,
         ", expected OW_WRITE, OW_ACCUMULATE or OW_SKIP");
  }
  if (destination) {
    fail(ErrorCode::invalid_argument, "got a destination, expected none for OW_SKIP");
  }
  return skip();
}

inline Context& context_or_current(ow_context* handle) {
  return handle != nullptr ? handle->context : Context::current();
}

/// A new engine for the model, under the current context. Null `options` give the defaults.
ow_engine* new_engine(ModelFile model, const ow_engine_options* options);

}  // namespace opweave::capi
