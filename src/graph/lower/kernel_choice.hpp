#pragma once

#include <unordered_map>

#include "graph/lower/target.hpp"

namespace opweave::graph {

/// The plans and views of one program. Nodes that do the same on the same layouts share theirs.
class KernelChoices {
 public:
  explicit KernelChoices(const SizedTarget& target);

  /// From here on, the problems are those of a shape that may never come again; see
  /// `Effort::is_passing`.
  void expect_many_shapes() { is_passing_ = true; }
  bool expects_many_shapes() const { return is_passing_; }

  /// Finds the plan for a node with these operands. Null if it has nothing to compute.
  std::shared_ptr<const Choice> choose(const IndexedNode& node,
                                       const std::vector<Problem::Input>& inputs,
                                       const std::vector<Problem::Result>& outputs);
  std::shared_ptr<const Plan> choose_conversion(const Problem::Input& from,
                                                const Problem::Result& to);
  /// A view node applied to this layout, if it can be.
  const std::optional<views::View>& view(const IndexedNode& node, const Descriptor& from);
  /// The slice of a concat's result that each of its inputs goes to. Empty if one cannot be a view.
  std::span<const views::View> parts(const IndexedNode& concat, const Descriptor& whole);
  /// The node's options, or null if none of them is symbolic.
  std::shared_ptr<const Options> options(int node) const;

  /// `Precedents::kernels`, with those that were chosen here for the first time.
  std::vector<Candidate> kernels() const;
  /// About how much memory the plans take.
  std::int64_t bytes() const { return bytes_; }

 private:
  /// A question and its answer. A conversion has the operation -1.
  struct Known {
    int operation;
    std::vector<Problem::Input> inputs;
    std::vector<Problem::Result> outputs;
    std::shared_ptr<const Choice> choice = {};
    std::shared_ptr<const Plan> conversion = {};
    std::optional<views::View> view = {};
    std::vector<views::View> parts = {};
  };

  /// Gives the record of a question, and whether it is new.
  std::pair<Known&, bool> remember(int operation, std::span<const Problem::Input> inputs,
                                   std::span<const Problem::Result> outputs);
  /// Whether the node's weights are packed for one kernel, which every shape then has to use.
  bool keeps_its_kernel(int node, std::span<const Problem::Input> inputs) const;
  std::shared_ptr<const Choice> plan(int node, const Known& question, const Candidate* preferred);

  const SizedTarget& target_;
  bool is_passing_ = false;
  std::unordered_multimap<std::uint64_t, Known> known_;
  /// The latest question about a concat's parts. It is a member to keep its memory.
  std::vector<Problem::Input> question_;
  std::map<int, Candidate> new_kernels_;
  std::int64_t bytes_ = 0;
};

}  // namespace opweave::graph
