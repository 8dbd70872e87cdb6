// Takes bytes as decisions of a framework that builds a graph through the C interface. The graph
// runs at several sizes, and one engine must then agree with a new one for each size.

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <stdexcept>
#include <vector>

#include "fuzz/readers.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/opweave.h"

namespace opweave::testing {
namespace {

using Sizes = std::vector<std::int64_t>;
template <class T>
using Handle = std::unique_ptr<T, void (*)(T*)>;

constexpr std::array kDTypes = {"f32", "f32", "f32", "i64", "bf16", "u8", "bool", "f64"};
constexpr int kMostNodes = 12;
constexpr const char* kRefused = "an error";

/// Whether a call worked. Any refusal is fine, but an internal error is a fault.
bool worked(ow_status status) {
  if (status == OW_ERROR_INTERNAL) throw std::logic_error(ow_error_message());
  return status == OW_OK;
}

Handle<ow_context> small_context() {
  ow_policy* policy = nullptr;
  ow_policy_create(&policy);
  ow_fields* const fields = ow_policy_fields(policy);
  ow_set_int(fields, "threads", 1);
  ow_set_string(fields, "cache_dir", "");
  ow_set_int(fields, "memory_limit", 1 << 20);
  ow_set_real(fields, "operation_limit", 1e7);
  ow_context* context = nullptr;
  ow_context_create(policy, nullptr, nullptr, nullptr, &context);
  ow_policy_free(policy);
  return {context, ow_context_free};
}

class RandomGraph {
 public:
  explicit RandomGraph(std::string_view bytes) : bytes_(bytes) {
    ow_graph* graph = nullptr;
    ow_graph_create(&graph);
    graph_.reset(graph);
    for (const char* name : {"m", "n"}) ow_graph_add_axis(graph, name, &sizes_.emplace_back());
    add_input({sizes_[0], sizes_[1]});
    for (int i = next(4); i > 0; --i) add_input(list(5, [&] { return extent(); }));
    for (int i = 0; i < kMostNodes && !bytes_.empty(); ++i) add_node();
    if (!worked(ow_graph_add_output(graph, "y", values_.back()))) graph_.reset();
  }

  void check() {
    const Handle<ow_engine> reused = compile();
    if (!reused) return;
    for (const auto& axes : {std::array<std::int64_t, 2>{2, 3}, {4, 4}, {1, 5}, {0, 1}, {3, 2}}) {
      const Handle<ow_engine> fresh = compile();
      const std::string expected = run(fresh.get(), axes);
      const std::string got = run(reused.get(), axes);
      // A reused engine has dropped the nodes that no output needs, and so does not see their
      // errors.
      if (got != expected && expected != kRefused) {
        throw std::logic_error(text("at ", axes[0], " by ", axes[1], " a reused engine gives ", got,
                                    ", expected ", expected, "; ", ow_error_message()));
      }
    }
  }

 private:
  struct Input {
    const char* dtype;
    Sizes shape;
  };

  /// A number below `count`. It is 0 once the bytes are used up.
  int next(std::size_t count) {
    if (bytes_.empty()) return 0;
    const auto byte = static_cast<unsigned char>(bytes_.front());
    bytes_.remove_prefix(1);
    return static_cast<int>(byte % count);
  }
  template <class Items>
  auto one_of(const Items& items) {
    return items[next(items.size())];
  }
  template <class Make>
  Sizes list(int limit, const Make& make) {
    Sizes items(next(limit));
    std::ranges::generate(items, make);
    return items;
  }

  std::int64_t extent() { return next(3) == 0 ? sizes_[next(2)] : next(5); }
  std::int64_t integer() {
    using Limits = std::numeric_limits<std::int64_t>;
    constexpr std::array<std::int64_t, 4> kExtremes = {1LL << 31, 1LL << 40, Limits::max(),
                                                       Limits::min()};
    const int kind = next(16);
    return kind == 15 ? one_of(kExtremes) : kind >= 11 ? one_of(sizes_) : next(7) - 2;
  }

  Handle<ow_array> zeros(const char* dtype, const Sizes& shape) {
    ow_call* call = nullptr;
    ow_call_create("fill", &call);
    const Handle<ow_call> owner(call, ow_call_free);
    ow_set_ints(ow_call_options(call), "shape", static_cast<int>(shape.size()), shape.data());
    ow_set_string(ow_call_options(call), "dtype", dtype);
    ow_array* array = nullptr;
    if (worked(ow_call_run(call, context_.get()))) ow_call_result(call, 0, &array);
    return {array, ow_array_free};
  }

  void add_input(Sizes shape) {
    const Input& input = inputs_.emplace_back(one_of(kDTypes), std::move(shape));
    ow_graph_add_input(graph_.get(), text("x", inputs_.size()).c_str(), input.dtype,
                       static_cast<int>(input.shape.size()), input.shape.data(),
                       &values_.emplace_back());
  }

  void set_option(ow_fields* options, int index) {
    const char* name = nullptr;
    int type = 0;
    int choices = 0;
    ow_field_describe(options, index, &name, &type, nullptr, &choices);
    if (type == OW_TYPE_CHOICE) {
      const char* choice = nullptr;
      ow_field_choice(options, index, next(choices), &choice);
      ow_set_string(options, name, choice);
    } else if (type == OW_TYPE_INTS) {
      const Sizes items = list(5, [&] { return integer(); });
      ow_set_ints(options, name, static_cast<int>(items.size()), items.data());
    } else {
      ow_set_int(options, name, type == OW_TYPE_BOOL ? next(2) : integer());
    }
  }

  ow_status add_call(std::int32_t& result) {
    int count = 0;
    ow_operator_count(&count);
    const char* op = nullptr;
    ow_operator_name(next(count), &op);
    ow_call* call = nullptr;
    ow_call_create(op, &call);
    const Handle<ow_call> owner(call, ow_call_free);
    ow_field_count(ow_call_options(call), &count);
    for (int i = count > 0 ? next(4) : 0; i > 0; --i)
      set_option(ow_call_options(call), next(count));
    ow_operator_describe(op, nullptr, &count, nullptr, nullptr);
    std::vector<std::int32_t> operands(count);
    for (int i = 0; i < count; ++i) {
      std::uint32_t flags = 0;
      ow_operator_input(op, i, nullptr, &flags);
      operands[i] = (flags & OW_OPERAND_OPTIONAL) != 0 && next(2) == 0 ? OW_ABSENT : value();
      if ((flags & OW_OPERAND_MANY) != 0) operands.push_back(value());
    }
    return ow_graph_add_call(graph_.get(), op, ow_call_options(call), operands.data(),
                             static_cast<int>(operands.size()), &result, 1);
  }

  /// Mostly the latest, so that the nodes form chains.
  std::int32_t value() { return next(2) == 0 ? values_.back() : one_of(values_); }

  void add_node() {
    ow_graph* const graph = graph_.get();
    std::int32_t result = 0;
    std::int64_t size = 0;
    const auto keep_value = [&](ow_status status) {
      if (worked(status)) values_.push_back(result);
    };
    const auto keep_size = [&](ow_status status) {
      if (worked(status)) sizes_.push_back(size);
    };
    const std::int32_t x = value();
    const int kind = next(12);
    if (kind < 6) return keep_value(add_call(result));
    if (kind == 6) return keep_value(ow_graph_add_nonzero(graph, x, &result));
    if (kind == 7) {
      return keep_size(next(2) == 0 ? ow_graph_size_of(graph, x, next(4) - 1, &size)
                                    : ow_graph_read_size(graph, x, &size));
    }
    if (kind == 8) {
      const char* const operation = one_of(std::array{"+", "-", "*", "/", "%", "min", "max"});
      const std::int64_t first = one_of(sizes_);
      return keep_size(ow_graph_combine_sizes(graph, operation, first, integer(), &size));
    }
    if (kind == 9) {
      const Sizes shape = list(5, [&] { return next(5); });
      const Handle<ow_array> weight = zeros(one_of(kDTypes), shape);
      return keep_value(
          ow_graph_add_weight(graph, text("w", values_.size()).c_str(), weight.get(), &result));
    }
    const char* const view =
        one_of(std::array{"reshape", "broadcast_to", "permute", "slice", "index"});
    const Sizes arguments = list(5, [&] { return integer(); });
    keep_value(ow_graph_add_view(graph, view, x, arguments.data(),
                                 static_cast<int>(arguments.size()), &result));
  }

  Handle<ow_engine> compile() {
    ow_engine* engine = nullptr;
    if (graph_) worked(ow_graph_compile(graph_.get(), nullptr, context_.get(), &engine));
    return {engine, ow_engine_free};
  }

  /// The result's shape, as text.
  std::string run(ow_engine* engine, const std::array<std::int64_t, 2>& axes) {
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      Sizes shape = inputs_[i].shape;
      for (int axis = 0; axis < 2; ++axis) std::ranges::replace(shape, sizes_[axis], axes[axis]);
      ow_engine_set_input(engine, i, zeros(inputs_[i].dtype, shape).get());
    }
    ow_set_int(ow_engine_run_options(engine), "seed", 1);
    if (!worked(ow_engine_run(engine, context_.get()))) return kRefused;
    ow_array* array = nullptr;
    ow_engine_result(engine, 0, &array);
    const Handle<ow_array> result(array, ow_array_free);
    int rank = 0;
    const std::int64_t* shape = nullptr;
    ow_array_shape(array, &rank, &shape);
    return text("[", join(Sizes(shape, shape + rank)), "]");
  }

  std::string_view bytes_;
  Handle<ow_context> context_ = small_context();
  Handle<ow_graph> graph_{nullptr, ow_graph_free};
  std::vector<Input> inputs_;
  std::vector<std::int32_t> values_;
  /// The two dynamic axes, and then the sizes that nodes have given.
  Sizes sizes_;
};

}  // namespace

void build_graph(std::string_view bytes) { RandomGraph(bytes).check(); }

}  // namespace opweave::testing
