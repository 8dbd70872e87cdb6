// Two passes gather elementwise nodes into elementwise programs: `fuse_epilogues` into the epilogue
// of the operator before them, and `fuse_elementwise` into calls of the `elementwise` operator.
//
// Both choose groups of nodes, and put one node in the place of each group's last member. That
// keeps the topological order as long as nothing outside a group reads one of its values before
// that member, so a group ends at the first such reader.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "graph/ir/widening.hpp"
#include "graph/passes/passes.hpp"
#include "ops/elementwise/program_analysis.hpp"
#include "opweave/interrupt.hpp"
#include "opweave/invoke.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/unary.hpp"

namespace opweave::graph {
namespace {

using ProgramValue = ElementwiseProgram::Value;
/// Indices of nodes, in order.
using Members = std::vector<int>;

ValueId first_result(const Node& node) {
  return *std::ranges::find_if(node.outputs, [](ValueId value) { return value != kNone; });
}

/// What both passes look up about a function.
class Analysis {
 public:
  Analysis(const Function& function, const Leaves& constants)
      : function(function),
        uses(function.count_uses()),
        readers(function.values.size()),
        constants_(constants) {
    for (int i = 0; i < std::ssize(function.nodes); ++i) {
      for (const ValueId operand : function.nodes[i].operands()) {
        if (operand != kNone) readers[operand].push_back(i);
      }
    }
  }

  const Sizes& shape_of(int node) const {
    return function.type(first_result(function.nodes[node])).shape;
  }

  /// Whether a node can be a step of a program. A gradient that is summed over some axes cannot.
  bool is_step(int index) const {
    const Node& node = function.nodes[index];
    if (node.op == nullptr || !node.op->elementwise || !node.epilogue.empty() ||
        function.values[first_result(node)].is_constant || is_widened(function, node)) {
      return false;
    }
    return node.outputs.size() == 1 || std::ranges::all_of(node.outputs, [&](ValueId output) {
             return output == kNone ||
                    same(function.type(output).shape, function.type(node.inputs[0]).shape);
           });
  }

  /// A weight is never a number, since a refit may change it.
  bool is_single_literal(ValueId id) const {
    const Value& value = function.values[id];
    return value.origin == Value::Origin::constant && value.type.shape.empty() &&
           function.constants[value.index].literal;
  }

  /// The literal's value, if a double holds it exactly.
  std::optional<double> number_in(ValueId id) {
    const auto [place, is_new] = numbers_.try_emplace(id);
    if (is_new) place->second = constants_(function.values[id]).to_vector<double>()[0];
    const bool is_exact = is_floating(function.type(id).dtype) || std::abs(place->second) < 0x1p53;
    return is_exact ? std::optional(place->second) : std::nullopt;
  }

  const Function& function;
  const std::vector<int> uses;
  /// For each value, the node of each operand that it is.
  std::vector<std::vector<int>> readers;

 private:
  const Leaves& constants_;
  std::map<ValueId, double> numbers_;
};

/// Writes the program for a group of nodes, one member after another.
class ProgramWriter {
 public:
  /// `head` is the value that an epilogue starts from, or kNone.
  ProgramWriter(Analysis& graph, ValueId head) : graph_(&graph), is_epilogue_(head != kNone) {
    if (is_epilogue_) define(head, {});
  }

  /// Whether a half value has one reader, which would not magnify the difference if it got that
  /// value unrounded.
  static bool may_stay_unrounded(const Analysis& graph, ValueId value) {
    if (graph.uses[value] != 1 || graph.readers[value].empty()) return false;
    const OpDef* const reader = graph.function.nodes[graph.readers[value][0]].op;
    return reader != nullptr && reader->elementwise &&
           reader->elementwise->conditioning == ElementwiseDef::Conditioning::good;
  }

  /// Gives false, and leaves the writer unusable, if the program would be too long.
  bool add(const Node& node) {
    // Each argument may need a cast, and each argument and output a step.
    const std::size_t most_steps = (2 * node.inputs.size()) + node.outputs.size();
    if (program_.steps().size() + most_steps > ElementwiseProgram::kMaxSteps) return false;
    // In `residual + result` the result is looked at first. After the new operand the program would
    // no longer look like a plain chain, and the result would be rounded.
    std::vector<ValueId> inputs = node.inputs;
    if (is_epilogue_ && node.op->elementwise->commutes && !defined_.contains(inputs[0]))
      std::swap(inputs[0], inputs[1]);
    std::vector<ProgramValue> arguments;
    arguments.reserve(inputs.size());
    for (const ValueId input : inputs) arguments.push_back(argument(node, input));
    // Kernels look for the running value in a step's first argument.
    if (node.op->elementwise->commutes && arguments[1] == program_.last())
      std::swap(arguments[0], arguments[1]);
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      if (node.outputs[i] != kNone) define(node.outputs[i], append(node, arguments, i));
    }
    return true;
  }

  /// The values of the group that something outside it reads.
  std::vector<ValueId> escaping() const {
    std::vector<ValueId> values;
    for (const auto& [value, known] : defined_) {
      if (known.reads < graph_->uses[value]) values.push_back(value);
    }
    return values;
  }

  /// Whether every kernel can run the program with those values as its results.
  bool fits() const {
    const int arrays = program_.operand_count() + static_cast<int>(escaping().size());
    return arrays <= (is_epilogue_ ? ElementwiseProgram::kMaxEpilogueOperands + 1
                                   : ElementwiseProgram::kMaxArrays) &&
           fits_every_kernel(finished(), bool_arguments_);
  }

  ElementwiseProgram finished() const {
    ElementwiseProgram program = program_;
    const std::vector<ValueId> results = escaping();
    for (const ValueId result : results) {
      const ProgramValue value = defined_.at(result).value;
      if (results.size() > 1 || value != program.last()) program.add_result(value);
    }
    return program;
  }

  const std::vector<ValueId>& operands() const { return operands_; }

 private:
  struct Defined {
    ProgramValue value;
    int reads = 0;
    bool is_rounded = false;
  };

  void define(ValueId id, ProgramValue value) {
    const Node* const producer = graph_->function.producer(id);
    defined_[id] = {value, 0, producer->is("cast")};
  }

  ProgramValue append(const Node& node, std::span<const ProgramValue> arguments, int output) {
    if (node.is("clamp") && node.settings<ClampOptions>().min == 0.0 &&
        !node.settings<ClampOptions>().max)
      return program_.apply(find_operator("relu"), arguments);
    return program_.apply(*node.op, arguments, node.options.operator OptionsView(), output);
  }

  ProgramValue argument(const Node& node, ValueId id) {
    const DType dtype = graph_->function.type(id).dtype;
    if (dtype == DType::boolean) ++bool_arguments_;
    if (const auto found = defined_.find(id); found != defined_.end()) {
      Defined& known = found->second;
      ++known.reads;
      if (!std::exchange(known.is_rounded, true) && needs_rounding(id)) {
        const CastOptions to{dtype};
        known.value = program_.apply(find_operator("cast"), {&known.value, 1}, to);
      }
      return known.value;
    }
    if (const std::optional<double> number = number_for(node, id)) return *number;
    const auto known = std::ranges::find(operands_, id);
    // A chain's steps each have an operand of their own, which vendors' epilogues take.
    if (known != operands_.end() && !continues_chain(node))
      return {ProgramValue::Kind::operand, static_cast<int>(known - operands_.begin())};
    operands_.push_back(id);
    return program_.add_operand();
  }

  /// A program keeps half values in f32, but a formula may rely on their rounding. So it is left
  /// out only in the plain chain at the start of an epilogue, which kernels do in registers.
  bool needs_rounding(ValueId id) const {
    return is_half(graph_->function.type(id).dtype) &&
           !(is_epilogue_ && program_.is_simple_chain() && may_stay_unrounded(*graph_, id));
  }

  bool continues_chain(const Node& node) const {
    return is_epilogue_ && node.op->elementwise->commutes && program_.is_simple_chain() &&
           program_.operand_count() < 4;
  }

  std::optional<double> number_for(const Node& node, ValueId id) {
    if (!graph_->is_single_literal(id) || continues_chain(node) || node.inputs.size() > 3)
      return std::nullopt;
    std::vector<std::optional<DType>> dtypes;
    dtypes.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) {
      dtypes.push_back(graph_->is_single_literal(input)
                           ? std::nullopt
                           : std::optional(graph_->function.type(input).dtype));
    }
    // A sum of several arrays adds them two at a time, and two numbers would have no dtype.
    if (node.op->inputs.back().arity == Arity::many ||
        dtype_of_numbers(dtypes) != graph_->function.type(id).dtype) {
      return std::nullopt;
    }
    return graph_->number_in(id);
  }

  Analysis* graph_;
  bool is_epilogue_;
  ElementwiseProgram program_;
  std::vector<ValueId> operands_;
  std::map<ValueId, Defined> defined_;
  int bool_arguments_ = 0;
};

/// Collects the nodes that take the place of groups, and applies them all.
class Replacements {
 public:
  explicit Replacements(const Function& function) : function_(function) {}

  bool has(int node) const { return replaced_.contains(node); }

  void add(const Members& members, Node fused, const ProgramWriter& writer) {
    fused.epilogue = writer.finished();
    fused.epilogue_operands = writer.operands();
    for (const int member : members) replaced_[member] = std::nullopt;
    replaced_[members.back()] = std::move(fused);
  }

  std::optional<Function> apply() const {
    if (replaced_.empty()) return std::nullopt;
    Function result = function_;
    result.nodes.clear();
    for (int i = 0; i < std::ssize(function_.nodes); ++i) {
      const auto found = replaced_.find(i);
      if (found == replaced_.end() || found->second)
        result.nodes.push_back(found == replaced_.end() ? function_.nodes[i] : *found->second);
    }
    // Pruning numbers the values anew, and so mends their links to the nodes.
    return prune(result);
  }

 private:
  const Function& function_;
  std::map<int, std::optional<Node>> replaced_;
};

/// Follows a host's result through elementwise nodes, and takes as many as leave one value.
void fuse_into(int index, Analysis& graph, Replacements& replacements) {
  const Node& host = graph.function.nodes[index];
  const ValueId head = host.outputs[0];
  const Type& type = graph.function.type(head);
  // A kernel that rounds its result early would have to write f32 for such an epilogue, which costs
  // more than a pass of its own.
  if (is_half(type.dtype) && !ProgramWriter::may_stay_unrounded(graph, head)) return;
  std::set<int> waiting(graph.readers[head].begin(), graph.readers[head].end());
  auto end = static_cast<int>(graph.function.nodes.size());
  for (const ValueId saved : std::span(host.outputs).subspan(1)) {
    if (saved != kNone && !graph.readers[saved].empty())
      end = std::min(end, graph.readers[saved][0]);
  }

  ProgramWriter writer(graph, head);
  Members members = {index};
  std::optional<std::pair<Members, ProgramWriter>> best;
  while (!waiting.empty()) {
    const int next = waiting.extract(waiting.begin()).value();
    const Node& node = graph.function.nodes[next];
    if (next >= end || replacements.has(next) || !graph.is_step(next) ||
        !same(graph.shape_of(next), type.shape) || !writer.add(node) || !writer.fits()) {
      break;
    }
    members.push_back(next);
    for (const ValueId output : node.outputs) {
      if (output != kNone)
        waiting.insert(graph.readers[output].begin(), graph.readers[output].end());
    }
    if (const std::vector<ValueId> results = writer.escaping();
        results.size() == 1 && same(graph.function.type(results[0]), type)) {
      best.emplace(members, writer);
    }
  }
  if (!best) return;
  Node fused = host;
  fused.outputs[0] = best->second.escaping()[0];
  replacements.add(best->first, std::move(fused), best->second);
}

/// Grows groups of elementwise nodes of one shape, as it goes through the nodes in order.
class Grouping {
 public:
  explicit Grouping(Analysis& graph)
      : graph_(graph), writer_of_(graph.function.values.size(), -1), reader_of_(writer_of_) {}

  void visit(int index) {
    const Node& node = graph_.function.nodes[index];
    std::vector<ValueId> operands = node.operands();
    std::erase(operands, kNone);
    const int own = graph_.is_step(index) ? place(index, operands) : -1;
    for (const ValueId operand : operands) {
      if (const int writer = current(writer_of_[operand]); writer >= 0 && writer != own)
        groups_[writer].is_open = false;
      if (own >= 0 && same(graph_.function.type(operand).shape, graph_.shape_of(index)))
        reader_of_[operand] = own;
    }
    for (const ValueId output : node.outputs) {
      if (output != kNone) writer_of_[output] = own;
    }
  }

  void finish(Replacements& replacements) const {
    for (const auto& [members, writer, merged_into, is_open] : groups_) {
      if (merged_into >= 0 || writer.finished().steps().size() < 2) continue;
      Node fused{.op = &find_operator("elementwise"),
                 .outputs = writer.escaping(),
                 .name = graph_.function.nodes[members[0]].name};
      fused.options = Options(*fused.op);
      // A sum of arrays by itself has a faster kernel of its own.
      if (members.size() > 1 || fused.outputs.size() > 1) replacements.add(members, fused, writer);
    }
  }

 private:
  struct Group {
    Members members;
    ProgramWriter writer;
    int merged_into = -1;
    /// No node outside it has read any of its values yet, so it may still grow.
    bool is_open = true;
  };

  int current(int group) const {
    while (group >= 0 && groups_[group].merged_into >= 0) group = groups_[group].merged_into;
    return group;
  }

  /// Puts the node in a group with the open ones that it reads from, and then with those that read
  /// the same arrays, as far as they fit. Gives that group, or -1.
  int place(int index, std::span<const ValueId> operands) {
    std::vector<int> candidates;
    for (const std::vector<int>* groups : {&writer_of_, &reader_of_}) {
      for (const ValueId operand : operands) {
        const int group = current((*groups)[operand]);
        if (group >= 0 && groups_[group].is_open && std::ranges::count(candidates, group) == 0 &&
            same(graph_.shape_of(groups_[group].members[0]), graph_.shape_of(index))) {
          candidates.push_back(group);
        }
      }
    }
    const auto own = static_cast<int>(groups_.size());
    std::optional<Group> joined;
    for (const int candidate : candidates) {
      std::optional<Group> larger = joined ? written(joined->members, groups_[candidate].members)
                                           : extended(groups_[candidate], index);
      if (!larger) continue;
      joined = std::move(larger);
      groups_[candidate] = {{}, {graph_, kNone}, own};
    }
    if (!joined) joined = written({index}, {});
    if (!joined) return -1;
    groups_.push_back(*std::move(joined));
    return own;
  }

  std::optional<Group> extended(Group group, int index) const {
    group.members.push_back(index);
    const bool fits = group.writer.add(graph_.function.nodes[index]) && group.writer.fits();
    return fits ? std::optional(std::move(group)) : std::nullopt;
  }

  std::optional<Group> written(const Members& some, const Members& others) const {
    Group group{{}, {graph_, kNone}};
    std::ranges::merge(some, others, std::back_inserter(group.members));
    for (const int member : group.members) {
      if (!group.writer.add(graph_.function.nodes[member])) return std::nullopt;
    }
    return group.writer.fits() ? std::optional(std::move(group)) : std::nullopt;
  }

  Analysis& graph_;
  std::vector<Group> groups_;
  /// For each value: the group that computes it, and the last one that read all of it. -1 for none.
  std::vector<int> writer_of_;
  std::vector<int> reader_of_;
};

}  // namespace

std::optional<Function> fuse_epilogues(const Function& function, const Leaves& constants,
                                       Device device) {
  Analysis graph(function, constants);
  Replacements replacements(function);
  // A matmul or a convolution hides a step's time best, so those choose first. Of two that lead to
  // one step, the later one has to move the least. But on a GPU most steps are a pass after the
  // vendor's kernel. There a host with an activation goes first, so that a gate such as
  // `silu(a) * b` is one pass and not two.
  std::vector<int> hosts(function.nodes.size());
  std::iota(hosts.rbegin(), hosts.rend(), 0);
  if (device != Device{}) {
    std::ranges::stable_partition(hosts, [&](int i) {
      const ValueId result = function.nodes[i].outputs[0];
      return result != kNone && graph.readers[result].size() == 1 &&
             function.nodes[graph.readers[result][0]].inputs.size() == 1;
    });
  }
  for (const bool is_compute_bound : {true, false}) {
    for (const int i : hosts) {
      const Node& host = function.nodes[i];
      if (host.op == nullptr || !host.op->takes_epilogue || host.op->elementwise ||
          !host.epilogue.empty() || static_cast<bool>(host.op->flops) != is_compute_bound ||
          host.outputs[0] == kNone || is_widened(function, host)) {
        continue;
      }
      const Value& result = function.values[host.outputs[0]];
      InterruptScope::poll();
      if (is_floating(result.type.dtype) && !result.is_constant) fuse_into(i, graph, replacements);
    }
  }
  return replacements.apply();
}

std::optional<Function> fuse_elementwise(const Function& function, const Leaves& constants) {
  Analysis graph(function, constants);
  Grouping grouping(graph);
  for (int i = 0; i < std::ssize(function.nodes); ++i) {
    InterruptScope::poll();
    grouping.visit(i);
  }
  Replacements replacements(function);
  grouping.finish(replacements);
  return replacements.apply();
}

}  // namespace opweave::graph
