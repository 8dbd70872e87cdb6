#include "boundary.hpp"
#include "handles.hpp"
#include "opweave/extend/fields.hpp"
#include "opweave/interop/dlpack.hpp"
#include "opweave/thread_pool.hpp"

using namespace opweave;
using namespace opweave::capi;

struct ow_policy {
  Policy policy;
  ow_fields fields{policy_schema(), "Context", &policy};
  std::shared_ptr<ThreadPool> pool = {};
};

namespace {

class HostPool final : public ThreadPool {
 public:
  HostPool(int size, ow_run_tasks_fn run_tasks, void* user)
      : size_(size), run_tasks_(run_tasks), user_(user) {}

  int size() const override { return size_; }
  void run(int count, const std::function<void(int)>& task) override {
    using Task = std::function<void(int)>;
    run_tasks_(
        user_, count, [](void* data, int32_t i) { (*static_cast<Task*>(data))(i); },
        const_cast<Task*>(&task));
  }

 private:
  int size_;
  ow_run_tasks_fn run_tasks_;
  void* user_;
};

Allocator allocator_from(ow_allocate_fn allocate, ow_release_fn release, void* user) {
  if (allocate == nullptr && release == nullptr) return {};
  if (allocate == nullptr || release == nullptr) {
    fail(ErrorCode::invalid_argument, "got one of allocate and release, expected both or neither");
  }
  return [=](std::int64_t bytes, Device device) -> Storage {
    const DLDevice where = to_dlpack(device);
    void* const data = allocate(user, bytes, kStorageAlignment, where);
    if (data == nullptr) return {};
    const auto give_back = [=] { release(user, data, bytes, where); };
    try {
      return Storage::borrow(data, bytes, device, give_back);
    } catch (...) {
      give_back();
      throw;
    }
  };
}

/// Runs `body` on a context. Entering the scope makes it an error, rather than a data race, if
/// another thread is using the context.
template <class Body>
ow_status with_context(const char* function, ow_context* handle, const Body& body) {
  return guard(function, [&] {
    Context& context = context_or_current(handle);
    const Context::Scope scope(context);
    body(context);
  });
}

}  // namespace

ow_status ow_policy_create(ow_policy** policy) {
  return create(__func__, policy, [] { return new ow_policy; });
}

ow_fields* ow_policy_fields(ow_policy* policy) {
  return policy != nullptr ? &policy->fields : nullptr;
}

void ow_policy_free(ow_policy* policy) { delete policy; }

ow_status ow_policy_set_thread_pool(ow_policy* policy, int32_t size, ow_run_tasks_fn run,
                                    void* user) {
  return guard(__func__, [&] {
    if (run == nullptr) fail(ErrorCode::invalid_argument, "run is null, expected a function");
    if (size < 1) fail(ErrorCode::invalid_argument, "size is ", size, ", expected at least 1");
    required(policy, "policy").pool = std::make_shared<HostPool>(size, run, user);
  });
}

ow_status ow_context_create(const ow_policy* policy, ow_allocate_fn allocate, ow_release_fn release,
                            void* user, ow_context** context) {
  return create(__func__, context, [&] {
    return new ow_context{Context(policy != nullptr ? policy->policy : Policy(),
                                  allocator_from(allocate, release, user), {},
                                  policy != nullptr ? policy->pool : nullptr)};
  });
}

void ow_context_free(ow_context* context) { delete context; }

ow_status ow_counter_count(int32_t* count) {
  return guard(__func__, [&] { required(count, "count") = Stats().items().size(); });
}

ow_status ow_counter_name(int32_t index, const char** name) {
  return guard(__func__, [&] {
    const auto counters = Stats().items();
    required(name, "name") = permanent(item_at(counters, index, "counters").first);
  });
}

ow_status ow_context_counter(ow_context* context, const char* name, int64_t* value) {
  return with_context(__func__, context, [&](const Context& held) {
    const std::string_view wanted = required_text(name, "name");
    std::vector<std::string_view> names;
    for (const auto& [counter, count] : held.stats().items()) {
      if (counter == wanted) {
        required(value, "value") = count;
        return;
      }
      names.push_back(counter);
    }
    fail(ErrorCode::invalid_argument, "there is no counter '", wanted, "', expected one of ",
         join(names));
  });
}

ow_status ow_context_reset_counters(ow_context* context) {
  return with_context(__func__, context, [](Context& held) { held.reset_stats(); });
}

ow_status ow_context_scratch_size(ow_context* context, int64_t* bytes) {
  return with_context(__func__, context,
                      [&](const Context& held) { required(bytes, "bytes") = held.scratch_size(); });
}

ow_status ow_context_trim(ow_context* context) {
  return with_context(__func__, context, [](Context& held) { held.trim(); });
}

ow_status ow_context_stream(ow_context* context, DLDevice device, ow_stream** stream) {
  return create(__func__, stream, [&] {
    return new ow_stream{context_or_current(context).stream(device_of(device))};
  });
}

ow_status ow_context_set_stream(ow_context* context, const ow_stream* stream) {
  return with_context(__func__, context,
                      [&](Context& held) { held.set_stream(required(stream, "stream").stream); });
}

ow_status ow_context_synchronize(ow_context* context) {
  return with_context(__func__, context, [](Context& held) { held.synchronize(); });
}

ow_status ow_context_set_seed(ow_context* context, const ow_array* seed) {
  return with_context(__func__, context, [&](Context& /*held*/) {
    std::unique_ptr<SeedScope>& scope = required(context, "context").seed;
    scope.reset();
    if (seed != nullptr) scope = std::make_unique<SeedScope>(seed->array);
  });
}
