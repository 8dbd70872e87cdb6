#include "graph/sizes/inference.hpp"

#include <algorithm>

#include "core/layout/indices.hpp"
#include "graph/ir/encoding.hpp"
#include "ops/inference.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::graph {
namespace {

using Kind = views::Recipe::Kind;

const Sizes* find(std::span<const SizeOption> sizes, std::string_view name) {
  const auto found = std::ranges::find(sizes, name, &SizeOption::name);
  return found != sizes.end() ? &found->sizes : nullptr;
}

/// Visits each size of the call's inputs and options.
template <class CallType, class Visit>
void for_each_size(CallType& call, const Visit& visit) {
  for (auto& input : call.inputs) {
    if (input) std::ranges::for_each(input->shape, visit);
  }
  for (auto& option : call.sizes) std::ranges::for_each(option.sizes, visit);
}

/// Calls the operator's own inference, with `number(size)` for each size.
template <class Number>
Specs infer_with(const SizedCall& call, const Number& number) {
  std::vector<Array> inputs;
  inputs.reserve(call.inputs.size());
  for (const std::optional<Type>& input : call.inputs) {
    Shape shape;
    for (int i = 0; input && i < input->shape.size(); ++i) shape.push_back(number(input->shape[i]));
    inputs.push_back(input ? stand_in({input->dtype, shape}) : Array());
  }
  std::vector<SizeOption> sizes = call.sizes;
  for (SizeOption& option : sizes) {
    for (Size& size : option.sizes) size = number(size);
  }
  const Options options = with_sizes(*call.op, call.options, sizes);
  return infer({*call.op, inputs, options, {}});
}

Specs infer_examples(const SizedCall& call) {
  return infer_with(call, [](const Size& size) { return size.example(); });
}

/// The number of steps from `start` up to but without `stop`.
Size count_steps(const Size& start, const Size& stop, std::int64_t step) {
  const Size length = max_of(step > 0 ? stop - start : start - stop, 0);
  return step == 1 || step == -1 ? length : ((length - 1) / (step > 0 ? step : -Size(step))) + 1;
}

Sizes concatenated(const SizedCall& call) {
  Sizes shape = call.inputs[0].value().shape;
  const int axis = wrap_axis(OptionsView(call.options).as<ConcatOptions>().axis, shape.size());
  for (const std::optional<Type>& part : std::span(call.inputs).subspan(1)) {
    for (int i = 0; i < shape.size(); ++i) {
      const Size& size = part.value().shape[i];
      if (i == axis) {
        shape[i] = shape[i] + size;
      } else if (size == shape[i] && size.number()) {
        shape[i] = size;
      }
    }
  }
  return shape;
}

/// The shape of all the call's results, if there is a rule for it.
std::optional<Sizes> shape_by_rule(const SizedCall& call, const Specs& examples) {
  const std::string& name = call.op->name;
  if (name == "concat" && call.sizes.empty()) return concatenated(call);
  if (name == "fill") {
    const Sizes* const shape = find(call.sizes, "shape");
    return shape != nullptr ? *shape : Sizes(examples[0].value().shape);
  }
  if (const Sizes* ends = name == "range" ? find(call.sizes, "integers") : nullptr)
    return Sizes{count_steps((*ends)[0], (*ends)[1], (*ends)[2].fix())};
  if (name != "elementwise" && name != "copy" && (!call.op->elementwise || examples.size() > 1))
    return std::nullopt;
  Sizes shape;
  for (const std::optional<Type>& input : call.inputs) {
    if (input) shape = broadcast_of(shape, input->shape);
  }
  return shape;
}

/// Finds how a call's results follow its symbolic sizes, by changing those.
class Prober {
 public:
  Prober(const SizedCall& call, const Specs& examples) : call_(call), examples_(examples) {
    std::vector<Size> distinct;
    for_each_size(call, [&](const Size& size) {
      if (size.number()) numbers_.insert(size.example());
      if (!size.number() && !contains(distinct, size)) distinct.push_back(size);
    });
    for (const Size& size : distinct) {
      if (!try_to_move({size})) pinned_.push_back(size);
    }
    // Sizes that cannot change alone may be ones that the operator needs to be equal.
    for (const Size& size : std::vector(pinned_)) {
      std::vector<Size> equal = pinned_;
      std::erase_if(equal, [&](const Size& other) { return other.example() != size.example(); });
      if (equal.size() > 1 && try_to_move(equal))
        std::erase_if(pinned_, [&](const Size& other) { return contains(equal, other); });
    }
  }

  /// The conjecture for an axis of a result, or nothing if it is no linear function of the sizes.
  std::optional<Size> size_of(int result, int axis) const {
    const auto at = [&](const Specs& specs) { return specs[result].value().shape[axis]; };
    const std::int64_t example = at(examples_);
    Size linear = example;
    std::vector<Size> followed;
    for (const auto& [size, near, far] : moves_) {
      const std::int64_t slope = (at(far) - example) / kFar;
      if (at(far) != example + (slope * kFar) || at(near) != example + (slope * kNear))
        return std::nullopt;
      linear = linear + (slope * (size - size.example()));
      if (slope == 1 && example == 1 && size.example() == 1) followed.push_back(size);
    }
    // Several sizes that are 1 now, and that the result follows one by one, broadcast together.
    if (followed.size() > 1) return make_atom(SizeExpression::Kind::broadcast, followed);
    if (!linear.number() || pinned_.empty()) return linear;
    const auto copied = std::ranges::find(pinned_, example, &Size::example);
    if (copied != pinned_.end()) return *copied;
    return example == 1 || numbers_.contains(example) ? std::optional(linear) : std::nullopt;
  }

 private:
  /// The two amounts by which sizes grow. No usual stride divides both.
  static constexpr std::int64_t kNear = 30;
  static constexpr std::int64_t kFar = 1009;

  /// The results after a size, and any that had to change with it, grew by those amounts.
  struct Move {
    Size size;
    Specs near;
    Specs far;
  };

  static bool contains(const std::vector<Size>& sizes, const Size& size) {
    return std::ranges::any_of(sizes, [&](const Size& other) { return identical(other, size); });
  }

  std::optional<Specs> results_if_grown(const std::vector<Size>& sizes, std::int64_t amount) const {
    const auto have_one_rank = [](const auto& a, const auto& b) {
      return a && b ? a->shape.size() == b->shape.size() : !a && !b;
    };
    try {
      SizedCall grown = call_;
      for_each_size(grown, [&](Size& size) {
        if (contains(sizes, size)) size = Size(size.example()) + amount;
      });
      Specs results = infer_examples(grown);
      if (std::ranges::equal(results, examples_, have_one_rank)) return results;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::out_of_memory) throw;
    }
    return std::nullopt;
  }

  bool try_to_move(const std::vector<Size>& sizes) {
    std::optional<Specs> near = results_if_grown(sizes, kNear);
    std::optional<Specs> far = near ? results_if_grown(sizes, kFar) : std::nullopt;
    if (!near || !far) return false;
    moves_.push_back({sizes[0], *std::move(near), *std::move(far)});
    return true;
  }

  const SizedCall& call_;
  const Specs& examples_;
  std::vector<Move> moves_;
  /// The symbolic sizes that the operator did not let change, and the sizes that are numbers.
  std::vector<Size> pinned_;
  std::set<std::int64_t> numbers_;
};

std::string key_of(const SizedCall& call) {
  ByteWriter writer;
  writer.string(call.op->name);
  write_options(writer, *call.op, call.options, call.sizes);
  for (const std::optional<Type>& input : call.inputs)
    writer.string(input ? text(input->dtype, graph::key_of(input->shape)) : "");
  for (const auto& [name, sizes] : call.sizes) writer.string(name + graph::key_of(sizes));
  return writer.bytes;
}

/// The size that stands for -1 in `shape`. Equal factors cancel first, so that it is a number
/// wherever it does not really vary.
Size remaining_size(Sizes from, Sizes shape) {
  const auto cancel = [&](bool (*are_equal)(const Size&, const Size&)) {
    for (Size& size : shape) {
      if (size.number()) continue;
      const auto found = std::ranges::find_if(
          from, [&](const Size& other) { return !other.number() && are_equal(size, other); });
      if (found != from.end()) size = *found = 1;
    }
  };
  cancel(identical);
  if (const auto exact = exact_quotient(from.product(), shape.product())) return *exact;
  cancel(same);
  return from.product() / shape.product();
}

Sizes reshaped(const Sizes& from, Sizes shape) {
  const auto unknown = std::ranges::find_if(shape, [](const Size& size) { return size < 0; });
  for (const Size& size : shape) require(size < 0 ? is_zero(size + 1) : 1);
  if (unknown != shape.end()) {
    *unknown = 1;
    *unknown = remaining_size(from, shape);
  }
  require(is_zero(from.product() - shape.product()));
  return shape;
}

/// As `views::slice` counts.
Size slice_length(const Size& size, const Slice& range, std::span<const SizeOption> sizes) {
  // No axis is this long, so such an end lies beyond it whatever its size.
  constexpr std::int64_t kBeyond = std::int64_t{1} << 60;
  const bool is_forward = range.step > 0;
  const Size lowest = is_forward ? 0 : -1;
  const Size highest = size + lowest;
  const auto resolve = [&](std::string_view name, std::optional<std::int64_t> end, bool is_high) {
    const Sizes* const symbolic = find(sizes, name);
    if (!end) return is_high ? highest : lowest;
    if (symbolic == nullptr && (*end >= kBeyond || *end <= -kBeyond))
      return *end > 0 ? highest : lowest;
    const Size given = symbolic != nullptr ? (*symbolic)[0] : *end;
    return given < 0 ? max_of(given + size, lowest) : min_of(given, highest);
  };
  return count_steps(resolve("start", range.start, !is_forward),
                     resolve("stop", range.stop, is_forward),
                     std::clamp(range.step, -kBeyond, kBeyond));
}

}  // namespace

Types infer_types(const SizedCall& call, const Specs& examples) {
  Types results(examples.begin(), examples.end());
  std::optional<Size> symbolic;
  for_each_size(call, [&](const Size& size) {
    if (!size.number()) symbolic = size;
  });
  if (!symbolic) return results;

  const std::optional<Sizes> shape = shape_by_rule(call, examples);
  if (shape && std::ranges::all_of(examples, [&](const std::optional<Spec>& spec) {
        return spec && spec->shape == shape->example();
      })) {
    for (std::optional<Type>& result : results) result.value().shape = *shape;
    return results;
  }

  SizeScope& scope = SizeScope::of(*symbolic);
  const std::string key = key_of(call);
  if (const Types* known = scope.find_inference(key)) return *known;
  const Prober prober(call, examples);
  const auto first_symbol = static_cast<int>(scope.symbols().size());
  for (int i = 0; i < std::ssize(results); ++i) {
    std::optional<Type>& result = results[i];
    for (int axis = 0; result && axis < result->shape.size(); ++axis) {
      const std::optional<Size> size = prober.size_of(i, axis);
      result->shape[axis] = size ? *size : scope.add_symbol(result->shape[axis].example());
    }
  }
  scope.add_inference(key, {call, results, first_symbol, static_cast<int>(scope.symbols().size())});
  return results;
}

Types infer_types(const SizedCall& call) { return infer_types(call, infer_examples(call)); }

Specs infer_for(const SizedCall& call, std::span<const Size> numbers) {
  return infer_with(call, [&](const Size& size) { return substitute(size, numbers).example(); });
}

views::Recipe with_sizes(views::Recipe recipe, std::span<const SizeOption> sizes) {
  for (const auto& [name, values] : sizes) {
    const bool is_single = values.size() == 1;
    if (name == "shape" && (recipe.kind == Kind::reshape || recipe.kind == Kind::broadcast)) {
      recipe.dims = values.example();
    } else if (name == "index" && recipe.kind == Kind::index && is_single) {
      recipe.dims[1] = values[0].example();
    } else if ((name == "start" || name == "stop") && recipe.kind == Kind::slice && is_single) {
      (name == "start" ? recipe.range.start : recipe.range.stop) = values[0].example();
    } else {
      fail(ErrorCode::store, "a view has sizes that it does not take");
    }
  }
  return recipe;
}

Sizes infer_view(const Sizes& from, const views::Recipe& recipe,
                 std::span<const SizeOption> sizes) {
  const Sizes* const given = sizes.empty() ? nullptr : &sizes[0].sizes;
  Sizes shape = from;
  switch (recipe.kind) {
    case Kind::permute:
      for (int i = 0; i < from.size(); ++i) shape[i] = from[wrap_axis(recipe.dims[i], from.size())];
      return shape;
    case Kind::index: {
      const int axis = wrap_axis(recipe.dims[0], from.size());
      const Size i = given != nullptr ? (*given)[0] : recipe.dims[1];
      require(is_negative(i - from[axis]));
      require(1 - is_negative(i + from[axis]));
      shape.erase(axis);
      return shape;
    }
    case Kind::slice: {
      Size& size = shape[wrap_axis(recipe.dims[0], from.size())];
      size = slice_length(size, recipe.range, sizes);
      return shape;
    }
    case Kind::reshape: return reshaped(from, given != nullptr ? *given : Sizes(recipe.dims));
    case Kind::broadcast: break;
  }
  shape = given != nullptr ? *given : Sizes(recipe.dims);
  for (const Size& size : shape) require(1 - is_negative(size));
  for (int i = 0; i < from.size(); ++i)
    require(is_zero(from[i] - 1) + is_zero(from[i] - shape[shape.size() - from.size() + i]));
  return shape;
}

}  // namespace opweave::graph
