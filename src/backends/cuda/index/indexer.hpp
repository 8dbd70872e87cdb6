#pragma once

#include "backends/common/index/layouts.hpp"
#include "backends/cuda/index/data_check.hpp"
#include "backends/cuda/planning.hpp"
#include "kernels/cuda/index/indexing.hpp"

/// From a Selection to the kernels of indices.hpp and indexing.hpp. Tables and items are strided.
namespace opweave::cuda {

/// The indices of a call, checked.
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
  /// Row-major, for the entries. An axis on which every line is the same has size 1.
  Descriptor positions_;
  Descriptor first_array_;
  kernels::cuda::Indices indices_ = {};
  WorkspacePart entries_;
  WorkspacePart verdict_;
  WorkspacePart fold_;
  DataCheck check_;
};

// Both run after the reader's check.

class Gather {
 public:
  Gather(const IndexReader& reader, const Descriptor& table, const Descriptor& items);

  void run(const Arguments& arguments, const void* table, void* items) const;

 private:
  kernels::cuda::IndexedWalk walk_;
  /// The input that holds the picks, unless they are entries.
  std::optional<int> input_;
  WorkspacePart entries_;
  WorkspacePart verdict_;
};

/// Puts or adds, as the selection says.
class Scatter {
 public:
  Scatter(Plan& plan, const IndexReader& reader, const Descriptor& table, const Descriptor& items);

  /// Null items put zeros. It uses up the entries.
  void run(const Arguments& arguments, void* table, const void* items) const;

 private:
  kernels::cuda::IndexedWalk walk_;
  bool adds_;
  WorkspacePart entries_;
  WorkspacePart verdict_;
  /// Empty if the entries need no sorting.
  WorkspacePart spare_;
  WorkspacePart sums_;
};

}  // namespace opweave::cuda
