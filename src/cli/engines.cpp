// The commands that take a model: run, bench, compile and explain.

#include <algorithm>
#include <cctype>
#include <chrono>
#include <cmath>
#include <numeric>
#include <random>
#include <ranges>
#include <set>
#include <sstream>

#include "model.hpp"
#include "npy.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/file.hpp"
#include "watched_store.hpp"

namespace opweave::cli {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::string rounded(double value) {
  std::ostringstream out;
  out.precision(5);
  out << value;
  return out.str();
}

Json json_of(const Descriptor& descriptor) {
  return {{"dtype", to_string(descriptor.dtype())},
          {"shape", std::vector(descriptor.shape().begin(), descriptor.shape().end())}};
}

/// Adds an array to the list of inputs or outputs, and begins its line.
Json& add_array(Report& report, const std::string& kind, const std::string& name,
                const Array& array) {
  report.text += text(kind, " ", printable(name), ": ", array.dtype(), array.shape());
  Json& item = report.json[kind + "s"].emplace_back(Json{{"name", name}});
  item.update(json_of(array.descriptor()));
  return item;
}

/// Makes the inputs, lists them in the report and adds their files to `model.files`. It uses a
/// context of its own, so that its calls do not appear in the reported counters.
NamedArrays listed_inputs(Model& model, const ModelSettings& settings, Report& report,
                          const AxisSizes& drawn = {}) {
  Context uncounted;
  const Context::Scope scope(uncounted);
  report.json["inputs"] = Json::array();
  NamedArrays arrays;
  for (const auto& [name, array, given] : make_inputs(model.engine, settings, drawn)) {
    arrays[name] = array;
    Json& item = add_array(report, "input", name, array);
    item["file"] = given.array ? Json(given.file) : Json();
    if (!given.array) {
      report.text += ", random\n";
      continue;
    }
    model.files.emplace_back(given.file);
    const bool is_converted = given.array.dtype() != array.dtype();
    if (given.member) item["member"] = *given.member;
    if (is_converted) item["converted"] = true;
    report.text +=
        text(is_converted ? ", converted" : "", " from ", printable(given.source()), "\n");
  }
  return arrays;
}

void add_counters(Report& report) {
  for (const auto& [name, count] : stats().items()) report.json["counters"][name] = count;
}

void add_summary(Report& report, Json& item, const Array& array) {
  const std::vector<double> values = array.to_vector<double>();
  if (values.empty()) return;
  const double mean =
      std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
  const bool has_nan = std::ranges::any_of(values, [](double value) { return std::isnan(value); });
  const double least = has_nan ? mean : std::ranges::min(values);
  const double most = has_nan ? mean : std::ranges::max(values);
  item.update({{"min", least}, {"max", most}, {"mean", mean}});
  report.text += text(", min ", rounded(least), ", max ", rounded(most), ", mean ", rounded(mean));
}

/// A file name for an output. A model's output names may hold anything, so they are sanitized and
/// made unique: a file must not escape the folder or collide with another. Printable characters
/// outside ASCII are kept.
std::string new_file_name(const std::string& output, std::set<std::string>& taken) {
  // This leaves room for the suffixes within the 255 bytes that file systems allow.
  constexpr std::size_t kLongest = 240;
  std::string name = printable(output.substr(0, kLongest));
  std::ranges::replace_if(
      name, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0 && c != '-'; }, '_');
  const std::string stem = name;
  for (int repeat = 2; !taken.insert(name).second; ++repeat)
    name = name.size() < kLongest ? text(name, "_") : text(stem, "_", repeat);
  return name + ".npy";
}

/// The file of each output that has one, by the output's index, since two outputs may have the same
/// name.
std::map<std::size_t, std::string> output_files(const Names& names, const RunSettings& settings) {
  std::map<std::string, std::string> given = by_name(settings.outputs, names, names, "output");
  const std::filesystem::path folder = settings.folder.value_or("");
  if (std::error_code error; settings.folder && !create_directories(folder, error) && error)
    fail(ErrorCode::invalid_argument, "cannot make ", folder.string(), ": ", error.message());
  std::map<std::size_t, std::string> files;
  std::set<std::string> taken;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (settings.folder) files[i] = folder / new_file_name(names[i], taken);
    if (const auto file = given.extract(names[i])) files[i] = file.mapped();
  }
  return files;
}

/// Draws sizes for the axes that have ranges. No combination comes twice until every one has.
class ShapeStream {
 public:
  ShapeStream(AxisRanges ranges, std::uint64_t seed) : ranges_(std::move(ranges)), random_(seed) {
    for (const auto& [name, range] : ranges_)
      count_ *= static_cast<double>(range.greatest - range.least) + 1;
  }

  bool changes() const { return !ranges_.empty(); }
  std::int64_t distinct() const { return distinct_; }

  AxisSizes next() {
    if (static_cast<double>(seen_.size()) == count_) seen_.clear();
    AxisSizes sizes;
    do {
      for (const auto& [name, range] : ranges_) {
        const auto width = static_cast<std::uint64_t>(range.greatest - range.least) + 1;
        sizes[name] = range.least + static_cast<std::int64_t>(random_() % width);
      }
    } while (!seen_.insert(sizes).second);
    distinct_ = std::max(distinct_, std::ssize(seen_));
    return sizes;
  }

 private:
  AxisRanges ranges_;
  std::mt19937_64 random_;
  double count_ = 1;
  std::set<AxisSizes> seen_;
  std::int64_t distinct_ = 0;
};

/// Inputs in the graph's order, made without touching the counters.
std::vector<Array> inputs_for(const Engine& engine, const ModelSettings& settings,
                              const AxisSizes& sizes) {
  Context uncounted;
  const Context::Scope scope(uncounted);
  NamedArrays named;
  for (const Input& input : make_inputs(engine, settings, sizes)) named[input.name] = input.array;
  std::vector<Array> inputs;
  for (const Graph::Input& input : engine.inputs()) inputs.push_back(named[input.name]);
  return inputs;
}

}  // namespace

Report run_model(const ModelSettings& model, const RunSettings& settings) {
  Report report;
  Model loaded = load_model(model);
  const std::vector<Array> outputs = loaded.engine.run(listed_inputs(loaded, model, report));
  add_counters(report);
  const Names names = loaded.engine.output_names();
  const auto files = output_files(names, settings);
  const auto paths = std::views::values(files);
  const Paths written(paths.begin(), paths.end());
  check_outputs(written, loaded.files, report);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Json& item = add_array(report, "output", names[i], outputs[i]);
    add_summary(report, item, outputs[i]);
    if (const auto file = files.find(i); file != files.end()) {
      write_npy(file->second, outputs[i], settings.fortran_order);
      item["file"] = file->second;
      report.text += text(", written to ", file->second);
    }
    report.text += '\n';
  }
  // Check again: on a case-insensitive file system, two new names turn out to be the same file only
  // once it exists.
  check_outputs(written, {}, report);
  return report;
}

Report bench_model(const ModelSettings& model, const BenchSettings& settings) {
  Report report;
  Clock::time_point start = Clock::now();
  Model loaded = load_model(model);
  Engine& engine = loaded.engine;
  const double loading = seconds_since(start);
  ShapeStream shapes(changing_axes(engine, model), model.seed.value_or(0));
  NamedArrays named = listed_inputs(loaded, model, report, shapes.next());
  start = Clock::now();
  std::vector<Array> outputs = engine.run(named);
  Context::current().synchronize();
  const double first_result = loading + seconds_since(start);

  std::vector<Array> inputs;
  for (const Graph::Input& input : engine.inputs()) inputs.push_back(named[input.name]);
  std::vector<double> times;
  const Clock::time_point beginning = Clock::now();
  do {
    if (shapes.changes()) {
      inputs = inputs_for(engine, model, shapes.next());
      std::ranges::fill(outputs, Array());
    }
    start = Clock::now();
    engine.run(inputs, outputs);
    Context::current().synchronize();
    times.push_back(seconds_since(start));
  } while (settings.runs ? std::ssize(times) < *settings.runs
                         : seconds_since(beginning) < settings.seconds);
  std::ranges::sort(times);

  report.json["runs"] = times.size();
  report.json["seconds"]["first_result"] = first_result;
  report.text +=
      text("from file to first result: ", rounded(1e3 * first_result), " ms\n", times.size(),
           shapes.changes() ? "" : " warm", times.size() == 1 ? " run" : " runs",
           shapes.changes() ? text(" over ", shapes.distinct(), " shapes") : "");
  report.json["shapes"] = shapes.distinct();
  for (const auto& [name, percent] :
       {std::pair("min", 0), {"median", 50}, {"p90", 90}, {"p99", 99}}) {
    const double time = times[times.size() * percent / 100];
    report.json["seconds"][name] = time;
    report.text += text(percent == 0 ? ": " : ", ", name, " ", rounded(1e3 * time), " ms");
  }
  const Engine::Usage usage = engine.usage();
  report.json.update(
      {{"arena", usage.arena}, {"packed", usage.packed}, {"kept_for_shapes", usage.shapes}});
  report.text += text("\n", usage.arena, " bytes of arena, ", usage.packed, " of packed weights, ",
                      usage.shapes, " kept for shapes\n");
  add_counters(report);
  return report;
}

Report compile_model(const ModelSettings& model, const std::optional<std::string>& file) {
  const std::string folder = model.policy.cache_dir.value_or("");
  if (!file && folder.empty())
    fail(ErrorCode::invalid_argument, "nothing would be kept, expected --output or --cache-dir");
  const auto store =
      folder.empty() ? nullptr : std::make_shared<WatchedStore>(folder, model.policy.cache_limit);
  Report report;
  Model loaded = load_model(model, store);
  Engine& engine = loaded.engine;
  const bool has_inputs = !model.shapes.empty() || !model.inputs.empty();
  const NamedArrays inputs = has_inputs ? listed_inputs(loaded, model, report) : NamedArrays();
  if (file) check_outputs({*file}, loaded.files, report);
  if (has_inputs) engine.explain(inputs);
  if (store) store->check();
  const std::int64_t programs = engine.usage().programs;
  if (programs == 0 && !file) {
    fail(ErrorCode::invalid_argument,
         "the model is compiled only once its inputs are known, expected --shape or input files");
  }
  report.json["programs"] = programs;
  report.text += programs == 0 ? "not compiled yet, because its inputs are not known\n"
                 : stats().engine_builds == 0 ? text("found in ", folder, "\n")
                 : store                      ? text("compiled into ", folder, "\n")
                                              : "compiled\n";
  if (file) {
    const std::int64_t bytes = engine.save(*file);
    report.json.update({{"file", *file}, {"bytes", bytes}});
    report.text += text("wrote ", bytes, " bytes to ", *file, "\n");
  }
  add_counters(report);
  return report;
}

Report explain_model(const ModelSettings& model, const ExplainSettings& settings) {
  Report report;
  Model loaded = load_model(model);
  const NamedArrays inputs = listed_inputs(loaded, model, report);
  if (settings.graphviz) check_outputs({*settings.graphviz}, loaded.files, report);
  const EngineReport program = loaded.engine.explain(inputs, settings.runs);
  report.text += to_string(program);
  report.json["steps"] = Json::array();
  for (const EngineReport::Step& step : program.steps) {
    Json& item = report.json["steps"].emplace_back(Json{{"name", step.name},
                                                        {"operation", step.operation},
                                                        {"kernel", step.kernel},
                                                        {"detail", step.detail}});
    item.update(json_of(step.result));
    item.update({{"layout", step.result.layout()},
                 {"action", to_string(step.action)},
                 {"flops", step.flops},
                 {"seconds", step.seconds ? Json(*step.seconds) : Json()}});
  }
  report.json.update({{"arena", program.arena}, {"peak_live", program.peak_live}});
  if (settings.graphviz) write_file(*settings.graphviz, {{to_graphviz(program)}});
  return report;
}

}  // namespace opweave::cli
