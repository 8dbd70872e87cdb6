#include "engine/stages.hpp"

#include <algorithm>
#include <unordered_map>

namespace opweave::graph {
namespace {

using Stages = std::vector<std::shared_ptr<Stage>>;

/// Visits each list of a tree. The visitor may replace it.
template <class List, class Visit>
void for_each_list(List& tree, const Visit& visit) {
  for (std::vector<List*> waiting = {&tree}; !waiting.empty();) {
    List& list = *waiting.back();
    waiting.pop_back();
    if (list) visit(list);
    for (std::size_t i = 0; list && i < list->size(); ++i) {
      for (Alternatives& next : (*list)[i]->successors) waiting.push_back(&next);
    }
  }
}

template <class Predicate>
void erase_stages(Alternatives& list, Evicted& evicted, const Predicate& goes) {
  Stages kept = *list;
  if (std::erase_if(kept, [&](const auto& stage) { return goes(*stage); }) == 0) return;
  const auto next = std::make_shared<const Stages>(std::move(kept));
  evicted.push_back(list);
  list = next;
}

void erase_programs(Stage& stage, std::uint64_t until, Evicted& evicted) {
  for (const auto& [bound, last_used] : stage.programs) {
    if (last_used <= until) evicted.push_back(bound);
  }
  std::erase_if(stage.programs, [&](const Stage::Entry& e) { return e.last_used <= until; });
}

std::int64_t bytes_of(const Function& function) {
  // A value's shape and a node's lists are on the heap.
  constexpr std::size_t kLists = 128;
  return static_cast<std::int64_t>((function.nodes.capacity() * (sizeof(Node) + kLists)) +
                                   (function.values.capacity() * (sizeof(Value) + kLists)) +
                                   (function.constants.size() * (sizeof(Constant) + kLists)));
}

/// Without its programs and the elements of its constants.
std::int64_t bytes_of(const Stage& stage) {
  const OptimizedStage& optimized = *stage.optimized;
  const std::size_t inferences =
      optimized.trace.conditions.inferences.size() + optimized.conditions.inferences.size();
  return bytes_of(optimized.trace.function) + bytes_of(optimized.graph->function) +
         static_cast<std::int64_t>(inferences * 2 * sizeof(Conditions::Inference));
}

std::int64_t bytes_of(const BoundProgram& bound) {
  return bound.compiled->program.bytes + (std::ssize(bound.forms) * sizeof(Forms::value_type));
}

/// The bytes of some arrays, each counted once.
class DistinctBytes {
 public:
  void add_literals(const Stage& stage) {
    for (const Constant& constant : stage.optimized->graph->function.constants) {
      if (constant.literal) bytes_[constant.literal.data()] = constant.literal.storage().size();
    }
  }
  void add_forms(const Stage& stage) {
    for (const std::shared_ptr<const Array>& form : stage.forms->forms()) {
      if (const std::int64_t own = own_bytes(*form); own > 0) bytes_[form->data()] = own;
    }
  }
  std::int64_t total() const {
    std::int64_t sum = 0;
    for (const auto& [address, bytes] : bytes_) sum += bytes;
    return sum;
  }

 private:
  std::unordered_map<const void*, std::int64_t> bytes_;
};

std::int64_t idle_constant_bytes(const Snapshot& snapshot, std::uint64_t since) {
  DistinctBytes all;
  DistinctBytes in_use;
  for_each_stage(snapshot.first_stage, [&](const Stage& stage) {
    for (DistinctBytes* count : {&all, &in_use}) {
      if (count == &in_use && stage.last_used < since) continue;
      count->add_literals(stage);
      count->add_forms(stage);
    }
  });
  return all.total() - in_use.total();
}

}  // namespace

void for_each_stage(const Alternatives& tree, const std::function<void(Stage&)>& visit) {
  for_each_list(tree, [&](const Alternatives& list) {
    for (const std::shared_ptr<Stage>& stage : *list) visit(*stage);
  });
}

void add_stage(Alternatives& list, std::shared_ptr<Stage> stage, std::int64_t most,
               Evicted& evicted) {
  Stages all = list ? *list : Stages();
  if (std::ssize(all) >= most)
    all.erase(std::ranges::min_element(all, {}, [](const auto& s) { return s->last_used; }));
  all.insert(all.begin(), std::move(stage));
  const auto next = std::make_shared<const Stages>(std::move(all));
  evicted.push_back(list);
  list = next;
}

void add_program(Alternatives& list, Stage& stage, Stage::Entry entry, std::int64_t most,
                 Evicted& evicted) {
  std::uint64_t oldest = entry.last_used;
  stage.programs.push_back(std::move(entry));
  if (!list) return;
  std::int64_t count = 0;
  for (const std::shared_ptr<Stage>& other : *list) {
    count += std::ssize(other->programs);
    for (const Stage::Entry& program : other->programs)
      oldest = std::min(oldest, program.last_used);
  }
  if (count <= most) return;
  for (const std::shared_ptr<Stage>& other : *list) erase_programs(*other, oldest, evicted);
}

void shrink(Snapshot& snapshot, std::int64_t limit, std::uint64_t since, bool constants_changed,
            Evicted& evicted) {
  if (constants_changed) snapshot.idle_constant_bytes = idle_constant_bytes(snapshot, since);
  for (;;) {
    std::int64_t bytes = snapshot.idle_constant_bytes;
    std::uint64_t oldest = since;
    const auto count = [&](const auto& item, std::uint64_t last_used) {
      if (last_used < since) bytes += bytes_of(item);
      oldest = std::min(oldest, last_used);
    };
    for_each_stage(snapshot.first_stage, [&](const Stage& stage) {
      count(stage, stage.last_used);
      for (const auto& [bound, last_used] : stage.programs) count(*bound, last_used);
    });
    if (bytes <= limit || oldest == since) return;
    bool lost_a_stage = false;
    for_each_list(snapshot.first_stage, [&](Alternatives& list) {
      const std::size_t before = list->size();
      erase_stages(list, evicted, [&](const Stage& stage) { return stage.last_used <= oldest; });
      lost_a_stage |= list->size() < before;
      for (const std::shared_ptr<Stage>& stage : *list) erase_programs(*stage, oldest, evicted);
    });
    if (lost_a_stage) snapshot.idle_constant_bytes = idle_constant_bytes(snapshot, since);
  }
}

Engine::Usage usage_of(const Snapshot& snapshot) {
  Engine::Usage usage;
  DistinctBytes literals;
  DistinctBytes forms;
  for_each_stage(snapshot.first_stage, [&](const Stage& stage) {
    literals.add_literals(stage);
    forms.add_forms(stage);
    usage.programs += std::ssize(stage.programs);
    usage.shapes += bytes_of(stage);
    for (const Stage::Entry& entry : stage.programs) usage.shapes += bytes_of(*entry.bound);
  });
  usage.shapes += literals.total();
  usage.packed = forms.total();
  return usage;
}

}  // namespace opweave::graph
