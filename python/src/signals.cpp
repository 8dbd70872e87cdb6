#include "signals.hpp"

#include <algorithm>
#include <ctime>

namespace opweave::python {
namespace {

using namespace nb::literals;
using std::chrono::nanoseconds;

/// Work that is shorter than this never takes the GIL.
constexpr std::chrono::milliseconds kPollInterval(20);
/// A busy Python thread holds the GIL for milliseconds, so a poll may wait for it. The next poll is
/// delayed by this many times that wait, so that waiting takes at most 2% of a run.
/// kLongestPollInterval caps the delay, so that Ctrl-C stays responsive.
constexpr int kWorkPerWait = 50;
constexpr std::chrono::milliseconds kLongestPollInterval(300);

/// The id of Python's main thread. The GIL guards it.
unsigned long main_thread = 0;

/// The time is read at every step of an engine, and the coarse clock is several times cheaper to
/// read than the steady clock.
nanoseconds coarse_time() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::chrono::seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
}

}  // namespace

void track_main_thread() {
  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  nb::module_::import_("os").attr("register_at_fork")(
      "after_in_child"_a = nb::cpp_function([] { main_thread = PyThread_get_thread_ident(); }));
}

SignalPoller::SignalPoller()
    : due_(PyThread_get_thread_ident() == main_thread ? coarse_time() + kPollInterval
                                                      : nanoseconds::max()) {}

void SignalPoller::operator()() {
  const nanoseconds start = coarse_time();
  if (start < due_) return;
  const nb::gil_scoped_acquire gil;
  const nanoseconds waited = coarse_time() - start;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  due_ = coarse_time() +
         std::clamp<nanoseconds>(kWorkPerWait * waited, kPollInterval, kLongestPollInterval);
}

}  // namespace opweave::python
