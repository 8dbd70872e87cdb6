#include <functional>
#include <map>
#include <new>
#include <thread>

#include "handles.hpp"

namespace opweave::testing {
namespace {

/// An allocator that checks what it gets back.
struct Ledger {
  ~Ledger() { EXPECT_THAT(out, ::testing::IsEmpty()); }

  CContext context() {
    const ow_allocate_fn allocate = [](void* user, std::int64_t bytes, std::int64_t alignment,
                                       DLDevice device) -> void* {
      Ledger& self = *static_cast<Ledger*>(user);
      EXPECT_EQ(std::pair(alignment, device.device_type), std::pair(kStorageAlignment, kDLCPU));
      if (!self.before_allocating()) return nullptr;
      const Storage storage = Storage::allocate(bytes + self.offset);
      return self.out.emplace(storage.data() + self.offset, storage).first->first;
    };
    const ow_release_fn release = [](void* user, void* data, std::int64_t bytes, DLDevice) {
      Ledger& self = *static_cast<Ledger*>(user);
      EXPECT_EQ(self.out.at(data).size(), bytes + self.offset);
      self.out.erase(data);
    };
    CContext made;
    ok(ow_context_create(nullptr, allocate, release, this, made.place()));
    return made;
  }

  bool owns(const ow_array* array) const {
    void* data = nullptr;
    ok(ow_array_data(array, &data));
    return out.contains(data);
  }

  std::map<void*, Storage> out;
  std::function<bool()> before_allocating = [] { return true; };
  std::int64_t offset = 0;
};

/// A call that needs a temporary.
CCall transpose_in_place() {
  const Array x = iota({2, 2});
  CCall call = call_of("copy", {x.transpose()});
  ok(ow_call_set_output(call, 0, OW_WRITE, to_c(x)));
  return call;
}

CContext context_with(const std::function<ow_status(ow_fields*)>& set) {
  CPolicy policy;
  ok(ow_policy_create(policy.place()));
  ok(set(ow_policy_fields(policy)));
  return new_context(policy);
}

TEST(CContexts, ArraysComeFromTheAllocatorAndOutliveTheContext) {
  Ledger ledger;
  CContext context = ledger.context();
  CCall call = call_of("relu", {iota({2, 2})});
  ok(ow_call_run(call, context));
  const CArray result = result_of(call);
  CArray converted;
  CArray frozen;
  ok(ow_array_to_layout(result, "ba", context, converted.place()));
  ok(ow_array_freeze(result, context, frozen.place()));
  call.reset();
  context.reset();
  EXPECT_TRUE(ledger.owns(result) && ledger.owns(converted) && ledger.owns(frozen));
  EXPECT_EQ(values_of(result), counting(4));
}

TEST(CContexts, AnEarlierResultIsReleasedBeforeTheNextIsAllocated) {
  Ledger ledger;
  ledger.before_allocating = [&] { return ledger.out.empty(); };
  const CContext context = ledger.context();
  const CCall call = call_of("relu", {iota({2})});
  for (int run = 0; run < 2; ++run) EXPECT_EQ(ow_call_run(call, context), OW_OK);
}

TEST(CContexts, ScratchMemoryIsKeptUntilTrimmed) {
  Ledger ledger;
  const CContext context = ledger.context();
  ok(ow_call_run(transpose_in_place(), context));
  std::int64_t bytes = 0;
  ok(ow_context_scratch_size(context, &bytes));
  ASSERT_EQ(ledger.out.size(), 1U);
  EXPECT_EQ(ledger.out.begin()->second.size(), bytes);
  ok(ow_context_trim(context));
  EXPECT_TRUE(ledger.out.empty());
}

TEST(CContexts, AnAllocatorThatFailsOrMisalignsGivesAnError) {
  Ledger ledger;
  const CContext context = ledger.context();
  const CCall call = call_of("relu", {iota({2})});
  ledger.offset = 4;
  EXPECT_TRUE(is_invalid(ow_call_run(call, context), "aligned to 64"));
  ledger.before_allocating = [] { return false; };
  EXPECT_TRUE(gives(ow_call_run(call, context), OW_ERROR_OUT_OF_MEMORY, "8 bytes"));
  ledger.before_allocating = []() -> bool { throw std::bad_alloc(); };
  CArray frozen;
  EXPECT_TRUE(gives(ow_array_freeze(to_c(iota({2})), context, frozen.place()),
                    OW_ERROR_OUT_OF_MEMORY, "the allocator has no 8 bytes"));
}

TEST(CContexts, AnAllocatorNeedsBothFunctions) {
  const ow_release_fn release = [](void*, void*, std::int64_t, DLDevice) {};
  CContext context;
  EXPECT_TRUE(
      is_invalid(ow_context_create(nullptr, nullptr, release, nullptr, context.place()), "both"));
}

TEST(CContexts, ThePolicyGovernsOnlyItsOwnContext) {
  const CCall call = transpose_in_place();
  const CContext strict = context_with([](ow_fields* f) { return ow_set_int(f, "strict", 1); });
  EXPECT_TRUE(gives(ow_call_run(call, strict), OW_ERROR_STRICT, "copy_back"));
  EXPECT_EQ(ow_call_run(call, nullptr), OW_OK);

  const CContext oracle =
      context_with([](ow_fields* f) { return ow_set_string(f, "only", "reference"); });
  ok(ow_call_run(call, oracle));
  EXPECT_EQ(counter(oracle, "reference_fallbacks"), 1);
  ok(ow_context_reset_counters(oracle));
  EXPECT_EQ(counter(oracle, "reference_fallbacks"), 0);
}

TEST(CContexts, APolicyIsCheckedWhenItIsUsed) {
  CPolicy policy;
  CContext context;
  ok(ow_policy_create(policy.place()));
  ok(ow_set_int(ow_policy_fields(policy), "threads", -1));
  EXPECT_TRUE(is_invalid(ow_context_create(policy, nullptr, nullptr, nullptr, context.place()),
                         "threads is -1"));
}

TEST(CContexts, ThreadsMayTakeTurnsButNotShare) {
  Ledger ledger;
  const CContext context = ledger.context();
  const auto trim_elsewhere = [&] {
    ow_status status = OW_OK;
    std::thread([&] { status = ow_context_trim(context); }).join();
    return status;
  };
  ow_status during_the_run = OW_OK;
  ledger.before_allocating = [&] {
    during_the_run = trim_elsewhere();
    return true;
  };
  ok(ow_call_run(call_of("relu", {iota({2})}), context));
  EXPECT_EQ(during_the_run, OW_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(trim_elsewhere(), OW_OK);
}

TEST(CContexts, KernelsRunOnTheHostsPool) {
  const ow_run_tasks_fn run = [](void* user, std::int32_t count, ow_task_fn task, void* data) {
    *static_cast<int*>(user) += count;
    for (std::int32_t i = 0; i < count; ++i) task(data, i);
  };
  int tasks = 0;
  CPolicy policy;
  ok(ow_policy_create(policy.place()));
  EXPECT_TRUE(is_invalid(ow_policy_set_thread_pool(policy, 0, run, &tasks), "at least 1"));
  ok(ow_policy_set_thread_pool(policy, 3, run, &tasks));
  const CCall call = call_of("neg", {full({1 << 18}, 1)});
  ok(ow_call_run(call, new_context(policy)));
  EXPECT_EQ(tasks, 3);
  EXPECT_EQ(values_of(result_of(call)), Floats(1 << 18, -1));
}

}  // namespace
}  // namespace opweave::testing
