#include "runtime/call_log.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <nlohmann/json.hpp>
#include <system_error>

#include "core/diagnostics.hpp"
#include "core/system/environment.hpp"
#include "opweave/extend/fields.hpp"

namespace opweave {
namespace {

using Json = nlohmann::ordered_json;

/// The trace ends like this after every event, so that it is whole however the process ends.
constexpr std::string_view kTraceEnd = "\n]\n";

/// Opens the file that a variable names. "%p" stands for the process's number.
std::FILE* open_named_by(const char* variable, const char* mode) {
  std::string path = environment(variable).value_or("");
  if (path.empty()) return nullptr;
  if (const std::size_t at = path.find("%p"); at != std::string::npos)
    path.replace(at, 2, text(getpid()));
  std::FILE* const file = std::fopen(path.c_str(), mode);
  if (file == nullptr)
    warn(text(variable, ": cannot write ", path, ": ", std::generic_category().message(errno)));
  return file;
}

std::FILE* open_log() {
  const std::optional<bool> wanted = parse_flag(environment("OPWEAVE_LOG").value_or("0"));
  return !wanted ? open_named_by("OPWEAVE_LOG", "ae") : *wanted ? stderr : nullptr;
}

/// Writes to the files under the log's lock, and warns of failures when it is destroyed. It is made
/// before the lock is taken, because a warning runs the application's handler.
class Writer {
 public:
  Writer() = default;
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() { std::ranges::for_each(warnings_, warn); }

  /// A file that fails is given up, and becomes null.
  void write(std::FILE*& file, const char* variable, const std::string& line) {
    if (std::fwrite(line.data(), 1, line.size(), file) == line.size() && std::fflush(file) == 0)
      return;
    file = nullptr;
    warnings_.push_back(
        text(variable, ": cannot write any more: ", std::generic_category().message(errno)));
  }

 private:
  std::vector<std::string> warnings_;
};

/// The text that closes the trace. It is empty for a pipe, which cannot seek back to overwrite it
/// with the next event. The trace format allows the closing bracket to be missing.
std::string_view trace_end(std::FILE* trace) { return std::ftell(trace) >= 0 ? kTraceEnd : ""; }

std::FILE* open_trace() {
  std::FILE* trace = open_named_by("OPWEAVE_TRACE", "we");
  if (trace != nullptr) Writer().write(trace, "OPWEAVE_TRACE", text("[", trace_end(trace)));
  return trace;
}

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json to_json(const Dims& dims) { return std::vector(dims.begin(), dims.end()); }

Json to_json(const Value& value) {
  return std::visit(
      []<class T>(const T& held) -> Json {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return nullptr;
        } else if constexpr (std::is_same_v<T, Dims>) {
          return to_json(held);
        } else if constexpr (std::is_same_v<T, double>) {
          // JSON has no infinities.
          return std::isfinite(held) ? Json(held) : Json(text(held));
        } else {
          return held;
        }
      },
      value);
}

Json changed_fields(const Schema& schema, const void* object) {
  Json fields = Json::object();
  for (const Field& field : schema.fields) {
    if (const Value value = field.get(object); value != field.default_value)
      fields[field.name] = to_json(value);
  }
  return fields;
}

Json to_json(const Descriptor& d, int alignment) {
  if (!d) return nullptr;
  Json operand = {{"dtype", to_string(d.dtype())}, {"shape", to_json(d.shape())}};
  if (d.is_dense()) {
    operand["layout"] = d.layout();
  } else {
    operand["strides"] = to_json(d.strides());
    if (d.is_blocked()) operand["block"] = {d.block().axis, d.block().size};
  }
  if (d.is_opaque()) operand["opaque"] = true;
  if (alignment != kMaxAlignment) operand["alignment"] = alignment;
  return operand;
}

Json to_json(ElementwiseProgram::Value value) {
  using enum ElementwiseProgram::Value::Kind;
  if (value.kind == head) return "head";
  if (value.kind == number) return {{"number", to_json(Value(value.number))}};
  return {{value.kind == step ? "step" : "operand", value.index}};
}

/// Each step of a simple chain has its own operand. Any other program lists its operands apart, and
/// its steps name their arguments.
void add_program(Json& line, const ElementwiseProgram& program, const std::vector<Json>& operands) {
  const bool is_chain = program.is_simple_chain();
  for (const ElementwiseProgram::Step& step : program.steps()) {
    const auto arguments = step.arguments();
    if (is_chain) {
      line["epilogue"].push_back(
          {{"function", step.name()},
           {"operand", arguments.size() > 1 ? operands[arguments[1].index] : Json()}});
      continue;
    }
    Json item = {{"function", step.op().name},
                 {"options", changed_fields(step.op().options, step.options().data())}};
    for (const auto argument : arguments) item["arguments"].push_back(to_json(argument));
    if (step.output() != 0) item["output"] = step.output();
    line["epilogue"].push_back(item);
  }
  if (!is_chain) line["operands"] = operands;
  for (const auto result : program.named_results()) line["results"].push_back(to_json(result));
}

Json to_json(const Problem& problem) {
  const auto input = [&](int i) {
    Json operand = to_json(problem.input(i), problem.inputs[i].alignment);
    if (problem.inputs[i].frozen) operand["frozen"] = true;
    return operand;
  };
  Json line = {{"op", problem.op->name}, {"inputs", Json::array()}};
  if (problem.device != Device{}) line["device"] = to_string(problem.device);
  for (int i = 0; i < problem.input_count(); ++i) line["inputs"].push_back(input(i));
  line["options"] = changed_fields(problem.op->options, problem.settings.data());
  for (const Problem::Result& output : problem.outputs) {
    line["outputs"].push_back({{"request", to_string(output.request)},
                               {"destination", to_json(output.destination, output.alignment)}});
  }
  std::vector<Json> operands;
  for (int i = problem.input_count(); i < std::ssize(problem.inputs); ++i)
    operands.push_back(input(i));
  add_program(line, problem.epilogue, operands);
  line["policy"] = changed_fields(policy_schema(), &problem.policy());
  return line;
}

}  // namespace

CallLog::CallLog()
    : process_(getpid()),
      log_(open_log()),
      trace_(open_trace()),
      problems_(open_named_by("OPWEAVE_RECORD", "ae")) {}

void CallLog::follow_fork() {
  if (process_ == getpid()) return;
  process_ = getpid();
  const auto is_per_process = [](const char* variable) {
    return environment(variable).value_or("").find("%p") != std::string::npos;
  };
  if (is_per_process("OPWEAVE_LOG")) log_ = open_log();
  if (is_per_process("OPWEAVE_RECORD")) problems_ = open_named_by("OPWEAVE_RECORD", "ae");
  // Lines can be appended to a shared file, but a trace has one writer.
  trace_ = is_per_process("OPWEAVE_TRACE") ? open_trace() : nullptr;
  trace_has_events_ = false;
}

CallLog* CallLog::shared() {
  static auto* const log = new CallLog;
  static const bool wanted =
      log->log_ != nullptr || log->trace_ != nullptr || log->problems_ != nullptr;
  return wanted ? log : nullptr;
}

void CallLog::add(const Problem& problem, const Route& route, std::span<const Action> actions,
                  Clock::time_point start, Clock::time_point end) {
  const auto microseconds = [](Clock::duration time) {
    return static_cast<double>(std::chrono::nanoseconds(time).count()) / 1000;
  };
  const std::string kernel = to_string(route.candidate);
  const std::string words = to_string(problem);

  Writer writer;
  const std::scoped_lock lock(mutex_);
  follow_fork();
  if (log_ != nullptr) {
    writer.write(log_, "OPWEAVE_LOG",
                 text("opweave: ", kernel, " ", join(actions, ","), " ", microseconds(end - start),
                      " us ", words, "\n"));
  }
  if (trace_ != nullptr) {
    const std::string_view ending = trace_end(trace_);
    if (!ending.empty()) std::fseek(trace_, -std::ssize(ending), SEEK_END);
    const Json event = {
        {"name", problem.op->name},
        {"ph", "X"},
        {"ts", microseconds(start.time_since_epoch())},
        {"dur", microseconds(end - start)},
        {"pid", getpid()},
        {"tid", syscall(SYS_gettid)},
        {"args", {{"kernel", kernel}, {"action", join(actions, ",")}, {"problem", words}}}};
    writer.write(trace_, "OPWEAVE_TRACE",
                 text(std::exchange(trace_has_events_, true) ? ",\n" : "\n", dump(event), ending));
  }
}

void CallLog::record(const Problem& problem, const Key& key) {
  Writer writer;
  const std::scoped_lock lock(mutex_);
  follow_fork();
  if (problems_ != nullptr && recorded_.insert(key.hash()).second)
    writer.write(problems_, "OPWEAVE_RECORD", dump(to_json(problem)) + "\n");
}

}  // namespace opweave
