#pragma once

#include "opweave/error.hpp"

namespace opweave {

/// Bad data, such as an out-of-range index, that a device found in an earlier call. The message
/// names that call's operator, so the call that delivers it passes it on unchanged.
class LateError : public Error {
 public:
  explicit LateError(const Error& error) : Error(error) {}
};

/// While one lives, this thread's calls and waits leave reports of bad data for later. It is for
/// code that handles errors itself, such as the tuner, where a report would otherwise be lost.
class ReportHold {
 public:
  ReportHold() { ++depth; }
  ReportHold(const ReportHold&) = delete;
  ReportHold& operator=(const ReportHold&) = delete;
  ~ReportHold() { --depth; }

  static bool is_active() { return depth > 0; }

 private:
  static inline thread_local int depth = 0;
};

}  // namespace opweave
