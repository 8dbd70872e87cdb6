#include "opweave/context.hpp"

#include <map>
#include <mutex>

#include "core/diagnostics.hpp"
#include "core/system/environment.hpp"
#include "ops/lowbit/lowbit.hpp"
#include "ops/planning_policy.hpp"
#include "opweave/extend/expect.hpp"
#include "opweave/extend/fields.hpp"
#include "opweave/store.hpp"
#include "opweave/thread_pool.hpp"
#include "plan/backends.hpp"
#include "plan/kernel_names.hpp"
#include "runtime/context_state.hpp"

namespace opweave {
namespace {

/// Warns of a name in `only` or `deny` that matches nothing. It may be a typo, but it is no error,
/// because it may also be a kernel of another build.
void warn_of_unknown_kernels(const Policy& policy) {
  for (const auto* list : {&policy.only, &policy.deny}) {
    for (const std::string& entry : *list) {
      const std::vector<std::string> name = {entry.substr(0, entry.find('/'))};
      const bool known = std::ranges::any_of(operators(), [&](const OpDef* op) {
        if (denies_tf32(entry, op->name)) return true;
        return std::ranges::any_of(kernels_of(op->name), [&](const Kernel* kernel) {
          return lists_kernel(name, kernel->name);
        });
      });
      if (!known && !awaits_its_backend(name[0]))
        warn(text("the policy names '", entry, "', which is no kernel of this build"));
    }
  }
}

constexpr std::int64_t kMaxThreads = 1024;

thread_local Context* current_context = nullptr;

/// Makes a thread's default context, which is destroyed when the thread ends. A call from a
/// destructor that runs later still gets another context, which is never freed.
Context* make_default_context() {
  thread_local bool ended = false;
  struct Owner {
    Context context;
    ~Owner() {
      ended = true;
      current_context = nullptr;
    }
  };
  if (ended) return new Context;
  thread_local Owner owner;
  return &owner.context;
}

void check(const Policy& policy) {
  for (const Field& field : policy_schema().fields) field.get(&policy);
  expect_option("Context", policy.threads >= 0 && policy.threads <= kMaxThreads, "threads",
                policy.threads, text("0 to ", kMaxThreads));
  const auto not_negative = [](std::string_view name, auto value) {
    expect_option("Context", value >= 0, name, value, "at least 0");
  };
  expect_lowbit_format("Context", "weight_", policy.weight_bits == 0 ? 4 : policy.weight_bits,
                       policy.weight_group_size);
  not_negative("scratch_limit", policy.scratch_limit.value_or(0));
  not_negative("workspace_limit", policy.workspace_limit.value_or(0));
  not_negative("tune_budget", policy.tune_budget);
  not_negative("cache_limit", policy.cache_limit);
  not_negative("memory_limit", policy.memory_limit);
  not_negative("operation_limit", policy.operation_limit);
  not_negative("trip_limit", policy.trip_limit);
  warn_of_unknown_kernels(policy);
}

/// LLVM's OpenMP runtime registers a fork handler when it starts, and that handler takes locks
/// which planning needs. So the runtime is started here, and our handlers are put ahead of its own.
void order_fork_handlers() {
  static std::atomic_flag is_done;
  if (is_done.test_and_set()) return;
  default_thread_count();
  register_fork_handlers();
}

Policy resolved(Policy policy, const ThreadPool* pool) {
  order_fork_handlers();
  check(policy);
  if (pool != nullptr) {
    expect_option("Context", pool->size() > 0, "the thread pool's size", std::int64_t{pool->size()},
                  "at least 1");
  }
  if (policy.threads == 0) {
    policy.threads = pool != nullptr ? std::min<std::int64_t>(pool->size(), kMaxThreads)
                                     : default_thread_count();
  }
  if (!policy.cache_dir) policy.cache_dir = environment("OPWEAVE_CACHE_DIR");
  const std::string verify = environment("OPWEAVE_VERIFY").value_or("0");
  expect_option("Context", parse_flag(verify).has_value(), "OPWEAVE_VERIFY", verify, "0 or 1");
  policy.verify = policy.verify || parse_flag(verify) == true;
  return policy;
}

/// Contexts with the same folder share a store, so that it warns once and is asked once for a key.
std::shared_ptr<Store> store_for(const Policy& policy) {
  if (policy.cache_dir.value_or("").empty()) return nullptr;
  static ForkSafeMutex& mutex = *new ForkSafeMutex;
  static auto* const stores =
      new std::map<std::pair<std::string, std::int64_t>, std::shared_ptr<Store>>;
  const auto store = std::make_shared<DiskStore>(*policy.cache_dir, policy.cache_limit);
  const std::scoped_lock lock(mutex);
  return stores->try_emplace({store->description(), policy.cache_limit}, store).first->second;
}

}  // namespace

std::vector<std::pair<std::string_view, std::int64_t>> Stats::items() const {
  static_assert(detail::member_count<Stats>() == 16, "name the new counter here");
  return {{"direct", direct},
          {"in_place", in_place},
          {"copy_back", copy_back},
          {"add_back", add_back},
          {"reorders", reorders},
          {"weight_packs", weight_packs},
          {"plan_hits", plan_hits},
          {"plan_builds", plan_builds},
          {"tunings", tunings},
          {"disk_hits", disk_hits},
          {"reference_fallbacks", reference_fallbacks},
          {"kernel_runs", kernel_runs},
          {"engine_builds", engine_builds},
          {"engine_hits", engine_hits},
          {"failure_fallbacks", failure_fallbacks},
          {"reshapes", reshapes}};
}

ContextState::ContextState(Policy given, Allocator allocator, std::shared_ptr<Store> own_store,
                           std::shared_ptr<ThreadPool> lent_pool)
    : pool(std::move(lent_pool)),
      policy(resolved(std::move(given), pool.get())),
      planning(std::make_shared<PlanningPolicy>(policy, pool == nullptr)),
      memory(std::move(allocator), policy.scratch_limit),
      queues([this](std::int64_t bytes, Device device) { return memory.allocate(bytes, device); }),
      store(own_store ? std::move(own_store) : store_for(policy)) {}

[[gnu::hot]] ContextState& ContextState::current() { return *Context::current().state_; }

Context::Context(const Policy& policy, Allocator allocator, std::shared_ptr<Store> store,
                 std::shared_ptr<ThreadPool> pool)
    : state_(std::make_unique<ContextState>(policy, std::move(allocator), std::move(store),
                                            std::move(pool))) {}

Context::~Context() = default;

Context& Context::current() {
  if (current_context == nullptr) {
    current_context = make_default_context();
    // The default context belongs to this thread without a Scope, so no other thread may enter it.
    current_context->state_->user = std::this_thread::get_id();
    current_context->state_->scopes = 1;
  }
  return *current_context;
}

Context::Scope::Scope(Context& context) : context_(&context), previous_(current_context) {
  ContextState& state = *context.state_;
  std::thread::id user;
  if (!state.user.compare_exchange_strong(user, std::this_thread::get_id()) &&
      user != std::this_thread::get_id()) {
    fail(ErrorCode::invalid_argument,
         "Context: another thread is using this context, expected one context for each thread");
  }
  ++state.scopes;
  current_context = &context;
  previous_pool_ = use_thread_pool(state.pool.get());
}

Context::Scope::~Scope() {
  current_context = previous_;
  use_thread_pool(previous_pool_);
  ContextState& state = *context_->state_;
  if (--state.scopes == 0) state.user = std::thread::id();
}

const Policy& Context::policy() const { return state_->policy; }
const std::shared_ptr<ThreadPool>& Context::thread_pool() const { return state_->pool; }
const Stats& Context::stats() const { return state_->stats; }
void Context::reset_stats() { state_->stats = {}; }
std::int64_t Context::scratch_size() const { return state_->memory.scratch_size(); }

Stream Context::stream(Device device) {
  if (device.type == DeviceType::cpu) return {};
  const Scope exclusive(*this);
  return state_->queues.of(device)->stream;
}

void Context::set_stream(const Stream& stream) {
  if (driver_of(stream) == nullptr) return;
  const Scope exclusive(*this);
  state_->queues.of(stream.device())->stream = stream;
}

void Context::synchronize() {
  const Scope exclusive(*this);
  state_->queues.synchronize();
}

Stream current_stream(Device device) { return Context::current().stream(device); }

std::span<std::byte> Context::reserve_scratch(std::int64_t bytes, Device device) {
  expect_option("reserve_scratch", bytes >= 0, "bytes", bytes, "at least 0");
  const Scope exclusive(*this);
  const Storage scratch = state_->memory.take_scratch(bytes, stream(device));
  state_->memory.give_back(scratch);
  return {scratch.data(), static_cast<std::size_t>(scratch.size())};
}

void Context::trim() {
  const Scope exclusive(*this);
  state_->memory.trim();
  state_->plans.clear();
  state_->packed.clear();
}

}  // namespace opweave
