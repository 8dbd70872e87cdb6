#include "signals.hpp"

#include <algorithm>
#include <ctime>

namespace opweave::python {
namespace {

using namespace nb::literals;
using std::chrono::nanoseconds;

/// Work that is shorter than this never takes the GIL.
constexpr std::chrono::milliseconds kPollInterval(20);
/// A busy Python thread keeps the GIL for milliseconds. The next poll comes this many such waits
/// later, so that waiting takes 2% of a run at most, but no later than a person would put up with.
constexpr int kWorkPerWait = 50;
constexpr std::chrono::milliseconds kLongestPollInterval(300);

/// The GIL guards it.
unsigned long main_thread = 0;

/// It is read at every step, and the coarse clock takes a fraction of the steady clock's time.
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
