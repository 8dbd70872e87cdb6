#include "opweave/context.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <list>

#include "bindings.hpp"
#include "opweave/caches.hpp"
#include "opweave/extend/fields.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::python {
namespace {

using namespace nb::literals;
using Counters = nb::typed<nb::dict, nb::str, int>;

/// A `with` block that has been entered. It counts its reference to the context by hand, because a
/// thread that ends inside the block can no longer release a Python reference.
struct Entered {
  explicit Entered(nb::handle self) : scope(nb::cast<Context&>(self)), context(self.inc_ref()) {}

  Context::Scope scope;
  nb::handle context;
};

std::list<Entered>& entered_blocks() {
  struct Stack {
    std::list<Entered> blocks;
    ~Stack() {
      while (!blocks.empty()) blocks.pop_back();
    }
  };
  thread_local Stack stack;
  return stack.blocks;
}

void exit_block(nb::handle self, const nb::args& /*exception*/) {
  std::list<Entered>& blocks = entered_blocks();
  if (blocks.empty() || !blocks.back().context.is(self)) {
    fail(ErrorCode::invalid_argument,
         "Context: blocks must end on their own thread, the innermost first");
  }
  blocks.pop_back();
  self.dec_ref();
}

Policy policy_from(const nb::kwargs& settings) {
  Policy policy;
  for (const auto [key, value] : settings) {
    const auto name = nb::cast<std::string_view>(key);
    if (name != "store" && name != "stream") set_in_policy("Context", policy, key, value);
  }
  return policy;
}

void construct(Context* self, const nb::kwargs& settings) {
  const Policy policy = policy_from(settings);
  const nb::object given = settings.attr("get")("stream");
  const Stream stream = given.is_none() ? Stream() : to_stream(given, policy.device);
  new (self) Context(policy, {}, to_store(settings.attr("get")("store")));
  self->set_stream(stream);
}

void set_stream(Context& context, nb::handle stream) {
  context.set_stream(to_stream(stream, context.policy().device));
}

Stream stream_of(Context& context, nb::handle device) {
  const Device usual = context.policy().device;
  return context.stream(!device.is_none()   ? to_device(device)
                        : usual != Device{} ? usual
                                            : Device{DeviceType::cuda});
}

void bind_streams(nb::class_<Context>& context, nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> blocks;
  context
      .def("stream", stream_of, "device"_a = nb::none(),
           "The stream of its calls on a device: by default its own GPU, or else the first.")
      .def("set_stream", set_stream, "stream"_a,
           "Takes what `Stream.borrow` does. The new stream does not wait for the old.")
      .def("synchronize", &Context::synchronize, blocks, "Waits for each of its streams.");
  module.def(
      "current_stream", [](nb::handle device) { return stream_of(Context::current(), device); },
      "device"_a = nb::none(), "`Context.stream` of the current context.");
  module.def(
      "set_stream", [](nb::handle stream) { set_stream(Context::current(), stream); }, "stream"_a,
      "`Context.set_stream` of the current context.");
  module.def(
      "synchronize", [] { Context::current().synchronize(); }, blocks,
      "Waits for the current context's streams.");
}

Counters counters_of(const Context& context) {
  nb::dict counters;
  for (const auto& [name, count] : context.stats().items()) counters[nb::cast(name)] = count;
  return Counters(counters);
}

struct Cache {
  CacheUsage (*usage)();
  void (*set_limit)(std::int64_t);
  void (*clear)();
};

void bind_caches(nb::module_& module) {
  nb::class_<Cache>(module, "Cache", "One of the caches that all threads share.")
      .def_prop_ro("entries", [](const Cache& c) { return c.usage().entries; })
      .def_prop_ro("used", [](const Cache& c) { return c.usage().used; })
      .def_prop_ro("evictions", [](const Cache& c) { return c.usage().evictions; })
      .def_prop_rw(
          "limit", [](const Cache& c) { return c.usage().limit; },
          [](const Cache& c, std::int64_t limit) { c.set_limit(limit); }, "In bytes, like `used`.")
      .def("clear", [](const Cache& c) { c.clear(); });
  module.attr("plan_cache") = Cache{plan_cache::usage, plan_cache::set_limit, plan_cache::clear};
  module.attr("packed_weights") =
      Cache{packed_weights::usage, packed_weights::set_limit, packed_weights::clear};
}

}  // namespace

void set_in_policy(std::string_view owner, Policy& policy, nb::handle name, nb::handle value) {
  if (const auto field = nb::cast<std::string_view>(name); field == "device") {
    policy.device = to_device(value);
  } else {
    policy_schema().set(owner, &policy, field, to_value(owner, field, value));
  }
}

nb::dict to_python(const Policy& policy) {
  nb::dict settings;
  for (const Field& field : policy_schema().fields)
    settings[field.name.c_str()] = to_python(field.get(&policy));
  return settings;
}

void bind_context(nb::module_& module) {
  std::vector<std::string> parameters;
  for (const Field& field : policy_schema().fields) parameters.push_back(parameter_of(field));
  const std::string signature =
      text("def __init__(self, *, ", join(parameters),
           ", store: opweave.typing.Store | None = None, stream: object = None) -> None");

  nb::class_<Context> context(
      module, "Context",
      "A policy, streams, scratch memory and counters for the calls in a `with` block.");
  context.def("__init__", construct, nb::sig(signature.c_str()))
      .def(
          "__enter__",
          [](nb::handle self) { return nb::borrow(entered_blocks().emplace_back(self).context); },
          nb::sig("def __enter__(self) -> Context"))
      .def("__exit__", exit_block, nb::sig("def __exit__(self, *exception: object) -> None"))
      .def_prop_ro("policy", [](const Context& c) { return to_python(c.policy()); })
      .def_prop_ro("scratch_size", &Context::scratch_size,
                   "Bytes of scratch memory held for reuse.")
      .def("stats", counters_of)
      .def("reset_stats", &Context::reset_stats)
      .def("trim", &Context::trim, "Frees the scratch memory and the table of plans.");

  module.def(
      "stats", [] { return counters_of(Context::current()); }, "The current context's counters.");
  module.def(
      "policy", [] { return to_python(Context::current().policy()); },
      "The current context's settings.");
  module.def("reset_stats", [] { Context::current().reset_stats(); });
  module.def(
      "trim", [] { Context::current().trim(); }, "Frees the current context's scratch memory.");
  bind_streams(context, module);
  bind_caches(module);
}

}  // namespace opweave::python
