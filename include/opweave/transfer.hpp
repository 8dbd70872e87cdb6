#pragma once

#include "opweave/array.hpp"

#pragma GCC visibility push(default)

namespace opweave {

struct TransferOptions {
  /// If false, a copy to or from the CPU may still be under way when the call returns, and the
  /// caller leaves the host's array alone until the stream has done it. Only pinned memory
  /// (`Array::pinned`) in the layout of the other side gains from that.
  bool blocking = true;
};

/// Copies between any two devices, in the order of the current context's streams. The arrays have
/// one dtype and shape, and any layouts. A change of layout on the way counts as a reorder.
void transfer(const Array& from, const Array& to, const TransferOptions& options = {});

}  // namespace opweave

#pragma GCC visibility pop
