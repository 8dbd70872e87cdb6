#pragma once

#include <string>
#include <vector>

#include "backends/common/index/layouts.hpp"
#include "kernels/cpu/index/indexing.hpp"

namespace opweave::cpu {

/// Reads and checks a call's indices. Several arrays of them are combined into one of offsets.
class IndexReader {
 public:
  /// Makes the plan's indices strided and adds to its workspace. `table` is strided.
  IndexReader(const Problem& problem, Plan& plan, const Selection& selection,
              const Descriptor& table);

  /// Throws if an index is out of range. Returns the indices, laid out as `descriptor()`.
  const void* read(const Arguments& arguments) const;

  /// The layout of what `read` returns. It broadcasts to the selection's positions.
  const Descriptor& descriptor() const { return descriptor_; }
  kernels::IndexedAxis axis() const;

 private:
  struct Input {
    std::string name;
    kernels::IndexedAxis axis;
    std::vector<kernels::LoopNest> alone;
    std::vector<kernels::LoopNest> with_offsets = {};
  };

  Selection selection_;
  std::vector<Input> inputs_;
  Descriptor descriptor_;
  std::int64_t workspace_offset_ = 0;
  int threads_;
};

/// A gather or a scatter between a strided table and strided items, which broadcast.
class Indexer {
 public:
  Indexer(const Problem& problem, Plan& plan, const Selection& selection,
          kernels::Transfer transfer, const Descriptor& table, const Descriptor& items);

  /// Throws if an index is out of range, and writes only to the workspace.
  const void* read_indices(const Arguments& arguments) const { return reader_.read(arguments); }
  /// Writes to the items for a gather, and otherwise to the table.
  void run(const Arguments& arguments, const void* indices, const void* table,
           const void* items) const;

 private:
  IndexReader reader_;
  kernels::IndexedTransfer transfer_;
  /// Additions to an f16 or bf16 table are summed in f32 in the workspace. This is the offset there
  /// of the sum for the table's first element.
  std::optional<std::int64_t> sums_offset_;
};

}  // namespace opweave::cpu
