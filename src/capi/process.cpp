// What belongs to the whole process: the version, warnings and the shared caches.

#include <array>

#include "boundary.hpp"
#include "opweave/caches.hpp"
#include "opweave/warnings.hpp"

using namespace opweave;
using namespace opweave::capi;

namespace {

struct Cache {
  CacheUsage (*usage)();
  void (*set_limit)(std::int64_t);
  void (*clear)();
};

const Cache& cache_at(int32_t index) {
  static constexpr std::array kCaches = {
      Cache{plan_cache::usage, plan_cache::set_limit, plan_cache::clear},
      Cache{packed_weights::usage, packed_weights::set_limit, packed_weights::clear}};
  return item_at(kCaches, index, "caches");
}

}  // namespace

const char* ow_version() { return OPWEAVE_VERSION; }

ow_status ow_set_warning_handler(ow_warning_fn handler, void* user) {
  return guard(__func__, [&] {
    if (handler == nullptr) return set_warning_handler({});
    set_warning_handler([=](const std::string& message) { handler(user, message.c_str()); });
  });
}

ow_status ow_cache_usage(int32_t cache, int64_t* entries, int64_t* used, int64_t* limit,
                         int64_t* evictions) {
  return guard(__func__, [&] {
    const CacheUsage usage = cache_at(cache).usage();
    offer(entries, usage.entries);
    offer(used, usage.used);
    offer(limit, usage.limit);
    offer(evictions, usage.evictions);
  });
}

ow_status ow_cache_set_limit(int32_t cache, int64_t bytes) {
  return guard(__func__, [&] { cache_at(cache).set_limit(bytes); });
}

ow_status ow_cache_clear(int32_t cache) {
  return guard(__func__, [&] { cache_at(cache).clear(); });
}
