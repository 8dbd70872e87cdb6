#include <algorithm>

#include "model.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::onnx {
namespace {

constexpr int kGiven = -1;

/// Maps each name to the index of the node that defines it, or to kGiven for an input or a
/// constant.
std::map<std::string_view, int> definitions(const Block& block) {
  std::map<std::string_view, int> defined;
  for (const std::string& name : block.inputs) defined[name] = kGiven;
  for (const auto& [name, array] : block.constants) defined[name] = kGiven;
  for (int i = 0; i < std::ssize(block.nodes); ++i) {
    for (const std::string& name : block.nodes[i].outputs) {
      if (!name.empty() && !defined.emplace(name, i).second)
        fail(ErrorCode::invalid_argument, "the value '", name, "' is defined twice");
    }
  }
  return defined;
}

/// A topological order of the nodes. The search is depth first, so that nodes that are already in
/// order stay so, and iterative, so that a long graph cannot overflow the stack.
std::vector<int> sorted(const std::vector<Node>& nodes, std::vector<std::vector<int>> needs) {
  enum class State : std::uint8_t { unseen, open, done };
  std::vector<State> states(nodes.size());
  std::vector<int> order;
  std::vector<int> path;
  const auto visit = [&](int node) {
    if (states[node] == State::open) {
      fail(ErrorCode::invalid_argument, "the graph has a cycle: the node '", nodes[node].name,
           "' depends on its own result");
    }
    if (states[node] == State::done) return;
    states[node] = State::open;
    path.push_back(node);
  };
  for (int root = 0; root < std::ssize(nodes); ++root) {
    for (visit(root); !path.empty();) {
      const int node = path.back();
      if (needs[node].empty()) {
        states[node] = State::done;
        order.push_back(node);
        path.pop_back();
      } else {
        visit(needs[node].back());
        needs[node].pop_back();
      }
    }
  }
  return order;
}

}  // namespace

std::vector<std::string_view> names_read(const Node& node) {
  std::vector<std::string_view> names(node.inputs.begin(), node.inputs.end());
  for (const auto& [name, attribute] : node.attributes) {
    if (const Subgraph* graph = std::get_if<Subgraph>(&attribute))
      names.insert(names.end(), (*graph)->captures.begin(), (*graph)->captures.end());
  }
  std::erase(names, "");
  return names;
}

void put_in_order(Block& block) {
  const std::map<std::string_view, int> defined = definitions(block);
  const auto producer = [&](std::string_view name) {
    if (const auto found = defined.find(name); found != defined.end()) return found->second;
    block.captures.emplace(name);
    return kGiven;
  };
  for (const std::string& name : block.outputs) producer(name);
  std::vector<std::vector<int>> needs(block.nodes.size());
  for (std::size_t i = 0; i < needs.size(); ++i) {
    for (const std::string_view name : names_read(block.nodes[i])) {
      if (const int node = producer(name); node != kGiven) needs[i].push_back(node);
    }
  }
  std::vector<Node> nodes;
  nodes.reserve(needs.size());
  for (const int node : sorted(block.nodes, std::move(needs)))
    nodes.push_back(std::move(block.nodes[node]));
  block.nodes = std::move(nodes);
}

void find_last_uses(Block& block) {
  std::set<std::string_view> used_later(block.outputs.begin(), block.outputs.end());
  for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
    std::vector<std::string_view> names = names_read(*node);
    names.insert(names.end(), node->outputs.begin(), node->outputs.end());
    for (const std::string_view name : names) {
      if (used_later.insert(name).second) node->last_uses.emplace_back(name);
    }
  }
}

}  // namespace opweave::onnx
