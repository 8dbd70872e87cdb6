// The key of a graph is its structure, its inputs' specs and the policy: no name and no value. But
// a pass may depend on a constant's values, and which ones is known only once the passes have run.
// So the entry under that key lists those constants, and if there are any, the function is in a
// second entry, whose key has their values' digests too.
//
// After the function come the revision of the passes and the function's assumptions. An entry that
// ends before them is of revision 0. For a trace with symbolic sizes, the passes' own symbols and
// conditions come before the function, and no example of a size is in the key.

#include "engine/files/engine_cache.hpp"

#include <algorithm>
#include <bit>

#include "graph/ir/encoding.hpp"
#include "graph/sizes/encoding.hpp"
#include "ops/planning_policy.hpp"
#include "plan/backends.hpp"
#include "plan/cache/stored_records.hpp"

namespace opweave::graph {
namespace {

/// Loads and saves the store's entries for one trace.
class Entries {
 public:
  Entries(const Trace& trace, const Weights& weights, const ContextState& engine)
      : trace_(trace.function),
        symbols_(trace.symbols),
        weights_(weights),
        policy_(engine.policy),
        records_(*engine.store) {
    ByteWriter key;
    write_structure(key, trace_, symbols_);
    for (const std::optional<Type>& input : trace.arrivals) {
      key.number(input ? 1 : 0);
      if (input) symbols_.empty() ? write_spec(key, input->example()) : write_type(key, *input);
    }
    for (const Size& symbol : symbols_) key.number(symbol.expression()->range.low < 0 ? 1 : 0);
    for (const std::uint64_t word : engine.planning->key().words()) key.number(word);
    first_ = {"engine", fingerprint(engine.policy.device), key.bytes};

    std::vector<std::string> specs;
    for (const std::optional<Type>& input : trace.arrivals) {
      if (input) specs.push_back(text(input->dtype, input->shape));
    }
    summary_ = text("a graph of ", trace_.nodes.size(), " nodes on ", join(specs));
  }

  std::optional<Optimized> load() {
    Optimized found;
    const auto read_function = [&](ByteReader& payload) {
      decode(payload, found);
      const std::uint64_t revision = payload.at_end() ? 0 : payload.number();
      if (revision == kPassesRevision) read_assumptions(payload, found.function);
      return is_sound_in_revision(revision, trace_, policy_) && serves_these_sizes(found);
    };
    const bool hit = records_.load(first_, [&](ByteReader& payload) {
      payload.string();
      for (std::uint64_t left = payload.number(); left > 0; --left)
        lists_.push_back(read_list(payload));
      if (lists_.empty()) return read_function(payload);
      return std::ranges::any_of(lists_, [&](const std::set<int>& list) {
        found.read_constants = list;
        return records_.load(second(list), [&](ByteReader& rest) {
          rest.string();
          return read_function(rest);
        });
      });
    });
    return hit ? std::optional(std::move(found)) : std::nullopt;
  }

  /// Call `load` first, so that the lists of constants that the store already has are kept.
  void save(const Optimized& result) {
    ByteWriter writer;
    writer.string(summary_);
    if (result.read_constants.empty()) {
      writer.number(0);
      encode(writer, result);
      return put(first_, writer);
    }
    ByteWriter rest = writer;
    encode(rest, result);
    put(second(result.read_constants), rest);

    std::erase(lists_, result.read_constants);
    lists_.insert(lists_.begin(), result.read_constants);
    lists_.resize(std::min(lists_.size(), kMostLists));
    writer.number(lists_.size());
    for (const std::set<int>& list : lists_) {
      writer.number(list.size());
      for (const int number : list) writer.number(number);
    }
    put(first_, writer);
  }

 private:
  static constexpr std::size_t kMostLists = 16;

  void put(Record record, const ByteWriter& payload) const {
    record.payload = payload.bytes;
    records_.save(record);
  }

  std::set<int> read_list(ByteReader& reader) const {
    std::set<int> list;
    for (std::uint64_t left = reader.number(); left > 0; --left) {
      const std::uint64_t number = reader.number();
      if (number >= trace_.constants.size()) fail(ErrorCode::store, "it lists a wrong constant");
      list.insert(static_cast<int>(number));
    }
    return list;
  }

  /// The record of the second entry, whose key includes the values of the constants `read`.
  Record second(const std::set<int>& read) const {
    ByteWriter key{first_.key};
    for (const int number : read) {
      key.number(number);
      key.string(digest_of(weights_.values(trace_.constants[number])));
    }
    return {"engine for values", first_.fingerprint, key.bytes};
  }

  /// Writes the function with the literals that the passes made. Names are not stored: for each
  /// node it writes the index of a node of the trace that has the same name.
  void encode(ByteWriter& writer, const Optimized& result) const {
    const Function& function = result.function;
    if (!symbols_.empty()) {
      write_symbols(writer, result.symbols);
      write_conditions(writer, result.conditions);
    }
    writer.number(function.constants.size() - trace_.constants.size());
    for (const Constant& own : std::span(function.constants).subspan(trace_.constants.size())) {
      write_spec(writer, {own.literal.dtype(), own.literal.shape()});
      writer.string(bytes_of(own.literal));
    }
    write_structure(writer, function, result.symbols);
    std::map<std::string_view, std::size_t> namesakes;
    for (std::size_t i = 0; i < trace_.nodes.size(); ++i)
      namesakes.emplace(trace_.nodes[i].name, i);
    for (const Node& node : function.nodes) writer.number(namesakes[node.name]);
    writer.number(kPassesRevision);
    writer.number(function.assumptions.size());
    for (const auto& [constant, bounds, is_within] : function.assumptions) {
      writer.number(constant);
      writer.number(std::bit_cast<std::uint64_t>(bounds.least));
      writer.number(std::bit_cast<std::uint64_t>(bounds.greatest));
      writer.number(bounds.positive ? 1 : 0);
      writer.number(is_within ? 1 : 0);
    }
  }

  static void read_assumptions(ByteReader& reader, Function& function) {
    const auto real = [&] { return std::bit_cast<double>(reader.number()); };
    for (std::uint64_t left = reader.number(); left > 0; --left) {
      function.assumptions.push_back({static_cast<ValueId>(reader.number()),
                                      {real(), real(), reader.number() != 0},
                                      reader.number() != 0});
    }
    verify(function);
  }

  bool serves_these_sizes(const Optimized& stored) const {
    if (stored.symbols.size() < symbols_.size()) return false;
    std::vector<Size> numbers(stored.symbols.size());
    std::ranges::transform(symbols_, numbers.begin(), &Size::example);
    return stored.conditions.hold_for(numbers);
  }

  void decode(ByteReader& reader, Optimized& found) const {
    SizeScope scope;
    if (!symbols_.empty()) {
      read_symbols(reader, scope);
      found.symbols = scope.symbols();
      found.conditions = read_conditions(reader, found.symbols);
    }
    std::vector<Constant> constants = trace_.constants;
    for (std::uint64_t left = reader.number(); left > 0; --left) {
      const Spec spec = read_spec(reader);
      constants.push_back(make_literal(array_over(spec, reader.string())));
    }
    found.function = read_structure(reader, std::move(constants), found.symbols);
    for (Node& node : found.function.nodes) node.name = trace_.nodes.at(reader.number()).name;
    expect_interface_of_trace(found.function);
  }

  /// A stored function runs on the trace's arrays, so it must have the same types for them.
  void expect_interface_of_trace(const Function& stored) const {
    const auto bytes_of_type = [](const Type& type) {
      ByteWriter writer;
      write_type(writer, type);
      return writer.bytes;
    };
    std::map<std::pair<Value::Origin, int>, std::string> leaves;
    for (const Value& value : trace_.values) {
      if (value.origin != Value::Origin::node)
        leaves[{value.origin, value.index}] = bytes_of_type(value.type);
    }
    for (auto i = std::ssize(trace_.constants); i < std::ssize(stored.constants); ++i) {
      const Array& literal = stored.constants[i].literal;
      leaves[{Value::Origin::constant, i}] = bytes_of_type({literal.dtype(), literal.shape()});
    }
    const auto fits = [&](const Value& value) {
      return value.origin == Value::Origin::node ||
             leaves[{value.origin, value.index}] == bytes_of_type(value.type);
    };
    // A pass may spell a symbolic size in another way, so only plain numbers are compared.
    const auto gives_same = [&](ValueId ours, ValueId theirs) {
      const Type& a = stored.type(ours);
      const Type& b = trace_.type(theirs);
      return symbols_.empty() ? a.example() == b.example()
                              : a.dtype == b.dtype && a.shape.size() == b.shape.size();
    };
    if (!std::ranges::all_of(stored.values, fits) ||
        !std::ranges::equal(stored.outputs, trace_.outputs, gives_same))
      fail(ErrorCode::store, "its graph has other inputs, constants or outputs");
  }

  const Function& trace_;
  const std::vector<Size>& symbols_;
  const Weights& weights_;
  const Policy& policy_;
  StoredRecords records_;
  Record first_;
  std::string summary_;
  /// The sets of constants that the passes have read for this graph, the latest first. There can be
  /// several, because what a pass reads next depends on the values that it has found.
  std::vector<std::set<int>> lists_;
};

}  // namespace

Optimized optimized(const Trace& trace, const Weights& weights, KnownExtremes& known,
                    const ContextState& engine, Stats& stats) {
  std::optional<Entries> entries;
  if (engine.store) entries.emplace(trace, weights, engine);
  if (std::optional<Optimized> stored = entries ? entries->load() : std::nullopt;
      stored && BoundsChecker(stored->function, weights, known).assumptions_hold()) {
    ++stats.engine_hits;
    ++stats.disk_hits;
    return std::move(*stored);
  }
  Optimized result = optimize(trace.function, trace.symbols, engine.policy, weights, known);
  ++stats.engine_builds;
  if (entries) entries->save(result);
  return result;
}

}  // namespace opweave::graph
