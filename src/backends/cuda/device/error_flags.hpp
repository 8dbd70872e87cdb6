#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "core/driver.hpp"
#include "kernels/cuda/index/out_of_range.hpp"
#include "opweave/error.hpp"

/// How bad data that a kernel finds becomes an error on the host, although no call waits for it.
///
/// Each context has a flag in page-locked memory for each device, which its kernels set. A flag
/// also lists the streams that the context's results may have reached. A call or a wait in one of
/// those streams takes the report. If that happens on another thread, the context's own thread
/// still gets the report too. So threads that share neither streams nor results do not see each
/// other's errors. The report of a context that has ended goes to whoever comes next.
namespace opweave::cuda {

/// Throws an operator's error for a bad value.
using Reject = std::function<void(const kernels::cuda::OutOfRange&)>;

/// Gives a Reject a number that a kernel can write to a flag. The latest ones stay known after
/// their end, because a plan may be dropped before its work is done.
class ErrorSender {
 public:
  explicit ErrorSender(Reject reject);
  ErrorSender(const ErrorSender&) = delete;
  ErrorSender& operator=(const ErrorSender&) = delete;
  ~ErrorSender();

  std::uint64_t id() const { return id_; }

 private:
  std::uint64_t id_;
};

/// A stream's device and handle.
using StreamKey = std::pair<int, void*>;

inline StreamKey key_of(const DriverStream& stream) { return {stream.device.index, stream.handle}; }

/// One context's flag for one device.
class ContextFlag {
 public:
  struct Record;

  ContextFlag();
  ContextFlag(const ContextFlag&) = delete;
  ContextFlag& operator=(const ContextFlag&) = delete;
  ~ContextFlag();

  kernels::cuda::ErrorReport report_for(const ErrorSender& sender) const;
  /// Notes that this thread has put the context's work into a stream.
  void note_stream(StreamKey stream);
  /// Notes that a graph may set the flag in any stream.
  void note_any_stream();

 private:
  friend std::optional<Error> take_bad_data(StreamKey stream, const ContextFlag* own);

  Record* record_;
  /// What `note_stream` was last told, so that repeating it takes no lock.
  std::optional<std::pair<StreamKey, std::uint64_t>> noted_;
};

/// Takes a report that concerns a stream or the caller's `own` flag. Without any, it reads two
/// words.
std::optional<Error> take_bad_data(StreamKey stream, const ContextFlag* own = nullptr);

/// Notes that the work in `to` may use results from `from`, or from any stream if that is absent.
void pass_on_reports(std::optional<StreamKey> from, StreamKey to);

}  // namespace opweave::cuda
