#include "backends/cuda/device/error_flags.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <list>
#include <map>
#include <utility>

#include "backends/cuda/device/pinned_memory.hpp"
#include "core/system/fork_safety.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::cuda {

using kernels::cuda::ErrorFlag;

struct ContextFlag::Record {
  bool reaches(StreamKey stream) const {
    return any_stream || std::ranges::count(streams, stream) > 0;
  }

  void add(StreamKey stream) {
    constexpr std::size_t kMostStreams = 64;
    if (reaches(stream)) return;
    streams.push_back(stream);
    any_stream = streams.size() == kMostStreams;
  }

  ErrorFlag* flag;
  std::vector<StreamKey> streams = {};
  bool any_stream = false;
  /// The thread that last used the context.
  std::uint64_t thread = 0;
  bool has_ended = false;
  /// The report that has been read from the flag, until the context's thread has had it.
  std::optional<Error> report = {};
  bool another_was_told = false;
};

namespace {

using Record = ContextFlag::Record;

/// Work may outlast its plan and its context. So this many ended senders stay known, and this many
/// ended flags are kept before the oldest is used again. Beyond that, a report loses its wording or
/// goes to the flag's new context.
constexpr std::size_t kMostEnded = 256;

/// Unlike a std::thread::id, it is never given to a second thread.
std::uint64_t thread_number() {
  static std::atomic<std::uint64_t> last = 0;
  thread_local const std::uint64_t number = ++last;
  return number;
}

/// All flags and senders of the process. It is never destroyed, and its memory is never freed.
struct Registry {
  static Registry& get() {
    static auto* const registry = new Registry;
    return *registry;
  }

  Error error_for(std::uint64_t sender, const kernels::cuda::OutOfRange& bad) const {
    try {
      if (const auto found = senders.find(sender); found != senders.end()) found->second(bad);
    } catch (const Error& error) {
      return error;
    }
    return {ErrorCode::invalid_argument,
            text("an index, a class target or a length of ", bad.value, " is out of range")};
  }

  /// Moves new reports from the flags to their records, and clears the flags.
  void collect() {
    const std::atomic_ref is_raised(*alarm.load());
    if (is_raised.load() == 0) return;
    // The extra count keeps other threads from passing by while the alarm is clear and the reports
    // have not been counted yet.
    ++reports;
    is_raised.store(0);
    for (Record& record : records) {
      const std::atomic_ref sender(record.flag->sender);
      if (sender.load() == 0) continue;
      if (!record.report) ++reports;
      // The first bad value is kept, since later ones may only be its consequences.
      if (!record.report || std::exchange(record.another_was_told, false))
        record.report = error_for(sender.load(), record.flag->bad_index);
      sender.store(0);
    }
    --reports;
  }

  void clear(Record& record) {
    if (std::exchange(record.report, std::nullopt)) --reports;
    record.another_was_told = false;
  }

  ForkSafeMutex mutex;
  /// A word that a kernel sets after any flag. It is null until there is a flag.
  std::atomic<std::uint32_t*> alarm = nullptr;
  /// The number of records that hold a report.
  std::atomic<int> reports = 0;
  std::list<Record> records;
  std::deque<Record*> ended_records;
  std::vector<std::shared_ptr<DriverMemory>> memory;
  std::uint64_t last_sender = 0;
  std::map<std::uint64_t, Reject> senders;
  std::deque<std::uint64_t> ended_senders;
};

/// The last chance to tell of bad data. It does not use the warning handler, which may belong to an
/// interpreter that has ended.
void warn_at_exit() {
  Registry& all = Registry::get();
  const std::scoped_lock lock(all.mutex);
  all.collect();
  for (const Record& record : all.records) {
    if (record.report && !record.another_was_told)
      std::fprintf(stderr, "opweave: warning: %s\n", record.report->what());
  }
}

/// Gives zeroed page-locked memory. It needs the registry's lock.
template <class T>
T* new_pinned(Registry& all) {
  return new (all.memory.emplace_back(allocate_pinned(sizeof(T)))->data()) T{};
}

}  // namespace

ErrorSender::ErrorSender(Reject reject) {
  Registry& all = Registry::get();
  const std::scoped_lock lock(all.mutex);
  id_ = ++all.last_sender;
  all.senders[id_] = std::move(reject);
}

ErrorSender::~ErrorSender() {
  Registry& all = Registry::get();
  const std::scoped_lock lock(all.mutex);
  all.ended_senders.push_back(id_);
  if (all.ended_senders.size() <= kMostEnded) return;
  all.senders.erase(all.ended_senders.front());
  all.ended_senders.pop_front();
}

ContextFlag::ContextFlag() {
  Registry& all = Registry::get();
  const std::scoped_lock lock(all.mutex);
  if (all.alarm == nullptr) {
    all.alarm = new_pinned<std::uint32_t>(all);
    // CUDA has started by now, so this runs before it frees its memory.
    std::atexit(warn_at_exit);
  }
  if (all.ended_records.size() < kMostEnded) {
    record_ = &all.records.emplace_back(new_pinned<ErrorFlag>(all));
    return;
  }
  record_ = all.ended_records.front();
  all.ended_records.pop_front();
  record_->streams.clear();
  record_->any_stream = record_->has_ended = false;
}

ContextFlag::~ContextFlag() {
  Registry& all = Registry::get();
  const std::scoped_lock lock(all.mutex);
  record_->has_ended = record_->any_stream = true;
  if (record_->another_was_told) all.clear(*record_);
  all.ended_records.push_back(record_);
}

kernels::cuda::ErrorReport ContextFlag::report_for(const ErrorSender& sender) const {
  return {record_->flag, Registry::get().alarm, sender.id()};
}

void ContextFlag::note_stream(StreamKey stream) {
  const std::pair use(stream, thread_number());
  if (std::exchange(noted_, use) == use) return;
  const std::scoped_lock lock(Registry::get().mutex);
  record_->add(stream);
  record_->thread = use.second;
}

void ContextFlag::note_any_stream() {
  const std::scoped_lock lock(Registry::get().mutex);
  record_->any_stream = true;
}

std::optional<Error> take_bad_data(StreamKey stream, const ContextFlag* own) {
  Registry& all = Registry::get();
  std::uint32_t* const alarm = all.alarm;
  if (alarm == nullptr) return std::nullopt;
  if (std::atomic_ref(*alarm).load() == 0 && all.reports == 0) return std::nullopt;
  const std::scoped_lock lock(all.mutex);
  all.collect();
  for (Record& record : all.records) {
    const bool is_own = own != nullptr && own->record_ == &record;
    if (!record.report || (!is_own && !record.reaches(stream))) continue;
    std::optional<Error> report = record.report;
    if (is_own || record.has_ended || record.thread == thread_number()) {
      all.clear(record);
      return report;
    }
    if (!std::exchange(record.another_was_told, true)) return report;
  }
  return std::nullopt;
}

void pass_on_reports(std::optional<StreamKey> from, StreamKey to) {
  Registry& all = Registry::get();
  if (all.alarm == nullptr) return;
  const std::scoped_lock lock(all.mutex);
  for (Record& record : all.records) {
    if (!from || record.reaches(*from)) record.add(to);
  }
}

}  // namespace opweave::cuda
