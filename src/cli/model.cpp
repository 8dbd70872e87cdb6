#include "model.hpp"

#include <algorithm>
#include <charconv>
#include <random>
#include <set>

#include "opweave/extend/fields.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::cli {
namespace {

std::string_view trimmed(std::string_view text, std::string_view around) {
  text.remove_prefix(std::min(text.find_first_not_of(around), text.size()));
  return text.substr(0, text.find_last_not_of(around) + 1);
}

/// Parses "1x3x224x224" or "1,3,224,224", and also a shape as opweave or Python prints it.
Shape parse_shape(std::string_view given) {
  std::string_view sizes = trimmed(given, " []()");
  if (given.ends_with(",)")) sizes.remove_suffix(1);
  Shape shape;
  for (std::size_t from = 0; !sizes.empty() && from <= sizes.size();) {
    const std::size_t to = std::min(sizes.find_first_of("xX,", from), sizes.size());
    const std::string_view digits = trimmed(sizes.substr(from, to - from), " ");
    std::int64_t size = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), size);
    if (error != std::errc() || end != digits.end() || size < 0) {
      fail(ErrorCode::invalid_argument, "the shape is '", given,
           "', expected sizes such as 1x3x224x224 or 1,3,224,224");
    }
    shape.push_back(size);
    from = to + 1;
  }
  return shape;
}

AxisRange parse_range(std::string_view given) {
  const std::size_t dots = given.find("..");
  const auto size_in = [&](std::string_view digits) {
    std::int64_t size = 0;
    digits = trimmed(digits, " ");
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), size);
    return error == std::errc() && end == digits.end() ? size : -1;
  };
  const AxisRange range{size_in(given.substr(0, dots)),
                        size_in(dots == std::string_view::npos ? given : given.substr(dots + 2))};
  if (range.least < 0 || range.greatest < range.least) {
    fail(ErrorCode::invalid_argument, "an axis has the size '", given,
         "', expected one such as 128, or a range such as 5..256");
  }
  return range;
}

/// The --shape arguments, sorted into those for axes and those for inputs. A name that is both is
/// the input's.
struct ShapeArguments {
  ShapeArguments(const Engine& engine, const ModelSettings& settings) {
    std::set<std::string> names;
    for (const Graph::Input& input : engine.inputs()) {
      for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>()))
        names.insert(axis.name);
    }
    names.erase("");
    for (const Graph::Input& input : engine.inputs()) names.erase(input.name);
    for (const std::string& argument : settings.shapes) {
      const std::size_t sign = argument.rfind('=');
      const std::string name = sign == std::string::npos ? "" : argument.substr(0, sign);
      if (names.contains(name)) {
        if (!axes.emplace(name, parse_range(argument.substr(sign + 1))).second)
          fail(ErrorCode::invalid_argument, "got the axis '", name, "' twice");
      } else if (argument.find("..", sign + 1) == std::string::npos) {
        inputs.push_back(argument);
      } else {
        fail(ErrorCode::invalid_argument, "the range ", argument,
             " is for no axis; the model names ", names.empty() ? "none" : join(names));
      }
    }
  }

  AxisRanges axes;
  std::vector<std::string> inputs;
};

/// The sizes of the named dynamic axes: those that were given, and those in the given shapes.
class NamedAxes {
 public:
  NamedAxes(const AxisRanges& given, AxisSizes drawn) : sizes_(std::move(drawn)) {
    for (const auto& [name, range] : given) {
      if (sizes_.emplace(name, range.least).second && range.least != range.greatest)
        fail(ErrorCode::invalid_argument, "the axis '", name,
             "' has a range, which only bench takes");
    }
  }

  void note(const Graph::Input& input, const Shape& shape) {
    if (!input.shape || std::ssize(*input.shape) != shape.size()) return;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (const std::string& name = (*input.shape)[axis].name; !name.empty())
        sizes_.emplace(name, shape[axis]);
    }
  }

  /// A dynamic axis that no shape has set has size 1.
  Shape shape_of(const Graph::Input& input) const {
    if (!input.shape) {
      fail(ErrorCode::shape, "the input '", input.name,
           "' takes any shape, expected a file or --shape");
    }
    Shape shape;
    for (const auto& [size, name] : *input.shape)
      shape.push_back(size != Dimension::kDynamic ? size
                      : sizes_.contains(name)     ? sizes_.at(name)
                                                  : 1);
    return shape;
  }

 private:
  AxisSizes sizes_;
};

/// Floats are from -1 to 1. Integers may be indices or masks, and so are 0 or 1. The values come
/// straight from the generator's bits: the C++ standard fixes those but not a distribution's
/// output, and a seed must give the same values everywhere.
Array random_array(DType dtype, const Shape& shape, std::mt19937_64& random) {
  const Array values = Array::empty({DType::f32, shape});
  std::generate_n(reinterpret_cast<float*>(values.mutable_data()), values.size(), [&] {
    return is_floating(dtype) ? static_cast<float>(random() >> 40) * 0x1p-23F - 1
                              : static_cast<float>(random() >> 63);
  });
  return values.astype(dtype);
}

}  // namespace

Model load_model(const ModelSettings& settings, std::shared_ptr<Store> store) {
  Policy policy = settings.policy;
  policy.device = parse_device(settings.device);
  ModelFile model = read_model_file(settings.file);
  policy = model.policy(policy);
  for (const auto& [output, input] : by_name(settings.state, model.graph.outputs, {}, "output"))
    model.graph.state[output] = input;
  for (const auto& [field, value] : settings.overrides)
    policy_schema().set("opweave", &policy, field, value);
  return {Engine(std::move(model.graph), policy,
                 {.cuda_graph = settings.cuda_graph,
                  .store = std::move(store),
                  .weights_file = settings.weights_file}),
          std::move(model.files)};
}

AxisRanges changing_axes(const Engine& engine, const ModelSettings& settings) {
  AxisRanges ranges = ShapeArguments(engine, settings).axes;
  std::erase_if(ranges, [](const auto& axis) { return axis.second.least == axis.second.greatest; });
  return ranges;
}

std::vector<Input> make_inputs(const Engine& engine, const ModelSettings& settings,
                               const AxisSizes& drawn) {
  const std::vector<std::string> defaults = engine.weight_names();
  std::vector<std::string> names;
  std::vector<std::string> required;
  for (const Graph::Input& input : engine.inputs()) {
    names.push_back(input.name);
    if (!std::ranges::binary_search(defaults, input.name)) required.push_back(input.name);
  }
  const auto files = read_input_files(settings.inputs, names, required);
  const ShapeArguments given(engine, settings);
  const auto shape_texts = by_name(given.inputs, names, required, "input");

  std::map<std::string, Shape> shapes;
  NamedAxes axes(given.axes, drawn);
  for (const Graph::Input& input : engine.inputs()) {
    const std::string& name = input.name;
    if (shape_texts.contains(name)) shapes[name] = parse_shape(shape_texts.at(name));
    if (files.contains(name)) {
      const Array& array = files.at(name).array;
      if (shapes.emplace(name, array.shape()).first->second != array.shape()) {
        fail(ErrorCode::shape, files.at(name).source(), " has shape ", array.shape(),
             ", expected the ", shapes[name], " of --shape");
      }
    }
    if (shapes.contains(name)) axes.note(input, shapes[name]);
  }

  std::mt19937_64 random(settings.seed.value_or(0));
  std::vector<Input> inputs;
  for (const Graph::Input& input : engine.inputs()) {
    const std::string& name = input.name;
    if (files.contains(name)) {
      inputs.push_back({name, converted(files.at(name), input.dtype, name), files.at(name)});
    } else if (shapes.contains(name) || !std::ranges::binary_search(defaults, name)) {
      if (!files.empty() && !settings.seed) {
        fail(ErrorCode::invalid_argument, "the input '", name,
             "' has no file, expected one, or --seed for random values");
      }
      const Shape shape = shapes.contains(name) ? shapes[name] : axes.shape_of(input);
      inputs.push_back({name, random_array(input.dtype, shape, random)});
    }
  }
  if (const Device device = engine.policy().device; device != Device{}) {
    for (Input& input : inputs) input.array = input.array.to(device);
  }
  return inputs;
}

}  // namespace opweave::cli
