#pragma once

#include "backends/common/index/layouts.hpp"
#include "backends/cuda/index/data_check.hpp"
#include "backends/cuda/planning.hpp"
#include "kernels/cuda/index/indexing.hpp"

/// Plans the kernels of kernels/cuda/index for a Selection. Their headers indices.hpp and
/// indexing.hpp define tables, items, picks and entries. Tables and items must be strided.
namespace opweave::cuda {

/// Checks a call's indices, and writes their entries if those are needed.
class IndexReader {
 public:
  /// Makes the plan's indices strided and adds to its workspace. Only a scatter, or a gather by
  /// several arrays, needs entries.
  IndexReader(const Problem& problem, Plan& plan, const Selection& selection, bool for_scatter);

  /// Launches the check. Outside a capture it throws if an index is out of range.
  void check(const Arguments& arguments) const;

 private:
  friend class Gather;
  friend class Scatter;

  Selection selection_;
  /// The row-major layout of the entries. An axis along which all lines are the same has size 1.
  Descriptor positions_;
  Descriptor first_array_;
  kernels::cuda::Indices indices_ = {};
  WorkspacePart entries_;
  WorkspacePart check_result_;
  WorkspacePart fold_;
  DataCheck check_;
};

// A Gather or a Scatter must run after its IndexReader's `check`.

class Gather {
 public:
  Gather(const IndexReader& reader, const Descriptor& table, const Descriptor& items);

  void run(const Arguments& arguments, const void* table, void* items) const;

 private:
  kernels::cuda::IndexedWalk walk_;
  /// The input that holds the picks, unless they are entries.
  std::optional<int> input_;
  WorkspacePart entries_;
  WorkspacePart check_result_;
};

/// Writes items into a table or adds them to it, as the Selection says.
class Scatter {
 public:
  Scatter(Plan& plan, const IndexReader& reader, const Descriptor& table, const Descriptor& items);

  /// If `items` is null, it writes zeros. Sorting destroys the entries, so it runs once for each
  /// check.
  void run(const Arguments& arguments, void* table, const void* items) const;

 private:
  kernels::cuda::IndexedWalk walk_;
  bool adds_;
  WorkspacePart entries_;
  WorkspacePart check_result_;
  /// Empty if the entries need no sorting.
  WorkspacePart spare_;
  WorkspacePart sums_;
};

}  // namespace opweave::cuda
