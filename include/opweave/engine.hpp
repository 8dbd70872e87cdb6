#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "opweave/context.hpp"
#include "opweave/engine_report.hpp"
#include "opweave/graph.hpp"

#pragma GCC visibility push(default)

namespace opweave {

struct EngineOptions {
  /// The most programs that the engine keeps for each stage of its graph; most graphs have one
  /// stage. A program is for one set of input shapes and layouts. The least recently used one is
  /// evicted first.
  std::int64_t max_programs = 32;
  /// On a GPU, replays warm runs as CUDA graphs on the addresses of the caller's arrays.
  bool cuda_graph = false;
  /// Keeps compiled graphs and tuned decisions, in place of the policy's `cache_dir`.
  std::shared_ptr<Store> store = {};
  /// The threads that the engine compiles and runs on, whichever context is current in a run. Null
  /// for OpenMP's.
  std::shared_ptr<ThreadPool> thread_pool = Context::current().thread_pool();
  /// The most bytes that the engine keeps for other shapes than the latest.
  std::int64_t shape_cache_limit = std::int64_t{256} << 20;
  /// On the CPU, keeps the packed weights in this file and maps it into memory. A later engine then
  /// packs nothing, and processes share one copy. A file that does not hold them is written anew.
  std::filesystem::path weights_file = {};
};

struct RunOptions {
  /// This is added to the seed of each call that has one, such as `dropout`. Another value gives
  /// other masks from the same program. Without it, random operators that have no seed of their
  /// own give new values in each run.
  std::optional<std::int64_t> seed = {};
};

/// A compiled graph. The policy that it was compiled under says where it runs (`device`) and on
/// which kernels. The context that is current during a run gives its stream, allocator and
/// counters.
///
/// An engine and its clones share their programs and weights. Each owns only its arena, the memory
/// for intermediate values, and stays valid when the others are destroyed. Runs of one engine are
/// serialized; clones run concurrently.
class Engine {
 public:
  /// Takes a snapshot of each weight that is not frozen. A graph without dynamic axes is compiled
  /// here, and any other on demand.
  explicit Engine(Graph graph, const Policy& policy = Context::current().policy(),
                  const EngineOptions& options = {});
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  /// The outputs in the graph's order, as new row-major arrays.
  std::vector<Array> run(const NamedArrays& inputs, const RunOptions& options = {});
  /// `inputs` are in the graph's order, and an optional one may be no array. `outputs` has an entry
  /// for each output: a destination in any strided or blocked layout, or no array, to get a new
  /// one. Destinations may overlap the inputs. A warm run into destinations allocates nothing,
  /// unless the graph has control flow or sizes that depend on data.
  void run(std::span<const Array> inputs, std::span<Array> outputs, const RunOptions& options = {});
  /// The same with a request for each output, as an operator takes it: `into`, `add_to` or `skip`.
  /// `results` gets each destination or new array, and no array for a skipped output.
  void run(std::span<const Array> inputs, std::span<const Output> outputs, std::span<Array> results,
           const RunOptions& options = {});

  /// Only the outputs of these names, in this order. What only the others need is not computed.
  std::vector<Array> run_for(std::span<const std::string> outputs, const NamedArrays& inputs,
                             const RunOptions& options = {});

  /// Gives the destination of an output, once its dtype and shape are known. The descriptor is
  /// row-major, and the destination may have any layout and overlap the inputs.
  using AllocateOutput = std::function<Array(int output, const Descriptor&)>;
  /// A run into memory of the caller's that it cannot size beforehand. Unlike `infer` and then
  /// `run`, it computes nothing twice if a shape depends on data.
  void run_into(std::span<const Array> inputs, const AllocateOutput& allocate,
                const RunOptions& options = {});

  /// For callers that allocate the outputs: the dtype and shape of each for these inputs, in the
  /// dense strided layout that costs the least to write. It runs only what decides those shapes,
  /// which for most graphs is nothing.
  std::vector<Descriptor> infer(std::span<const Array> inputs);

  /// Compiles ahead for row-major inputs of these shapes. Inputs without dynamic axes may be left
  /// out. It stops where the graph needs the value of an input.
  void warmup(const std::map<std::string, Shape, std::less<>>& shapes);

  /// An engine that shares this one's programs and weights. Cloning compiles and packs nothing.
  Engine clone() const;

  /// New values for some weights, each with its old dtype and shape, for this engine and its
  /// clones. What was folded or packed from them is made again. A run sees all of the old values or
  /// all of the new, and if this throws nothing has changed.
  void refit(const NamedArrays& weights);

  /// Describes the program for these inputs. With `timed_runs`, each step reports its shortest time
  /// over that many runs.
  EngineReport explain(const NamedArrays& inputs, int timed_runs = 0);
  /// Describes the program that `run` uses for these inputs and outputs. Nothing is written.
  EngineReport explain(std::span<const Array> inputs, std::span<const Output> outputs);

  /// Writes one file with the graph, its present weights and the settings that decide its answer,
  /// for any machine. A graph without a Source is saved as it was traced: for any shape that
  /// passes its guards if it has `symbolic_sizes`, and otherwise for the shapes that it has run.
  /// The file is written by `write_file`. Returns the number of bytes.
  std::int64_t save(const std::filesystem::path& file) const;

  const std::vector<Graph::Input>& inputs() const;
  /// Empty if the graph names none and has not been compiled yet.
  std::vector<std::string> output_names() const;
  /// The dtype and the shape, with its named axes, that the model declares for each output. An
  /// output without a declaration is listed once the graph has been compiled, and has a shape only
  /// if no run can give another.
  std::vector<Graph::Input> outputs() const;
  /// What the model says of itself, such as an ONNX model's `metadata_props` and `producer_name`.
  const std::map<std::string, std::string>& metadata() const;
  /// The weights, as frozen arrays. Those that the engine keeps only in packed form are unpacked
  /// for this call.
  NamedArrays weights() const;
  Array weight(const std::string& name) const;
  /// The names of the weights, sorted.
  std::vector<std::string> weight_names() const;
  const Policy& policy() const;

  struct Usage {
    std::int64_t programs = 0;
    /// Bytes of folded and packed weights. Clones share them, and so do other engines that have
    /// the same weights.
    std::int64_t packed = 0;
    /// Bytes of this engine's arena, which clones do not share.
    std::int64_t arena = 0;
    /// Bytes of everything else that is kept for shapes: traces, their constants, optimized graphs,
    /// programs and their plans. Clones share them.
    std::int64_t shapes = 0;
  };
  Usage usage() const;

 private:
  struct [[gnu::visibility("hidden")]] State;

  explicit Engine(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// The inputs and the outputs, and where it runs.
std::string to_string(const Engine& engine);

/// What a model's file holds.
struct ModelFile {
  Graph graph;
  /// The precision that an engine was saved with. An ONNX model has none.
  std::optional<Precision> precision = {};
  /// The other settings that decided a saved engine's answer: `winograd`, `winograd_limit`,
  /// `deterministic`, `only`, `deny`, `workspace_limit`, the three for low-bit weights, and the
  /// type of `device` that `only` was for. The other fields have their defaults.
  Policy restrictions = {};
  /// The files that were read: the model's own, and those of its external data.
  std::vector<std::filesystem::path> files = {};

  /// `base` with the file's precision, and with the file's restrictions added to its own. The
  /// file's `only` applies if `base` has none and is for the same type of device. To override a
  /// saved setting, change it in the result.
  Policy policy(Policy base = Context::current().policy()) const;
};

/// Reads a saved engine or an ONNX model, whichever the file's content is.
ModelFile read_model_file(const std::filesystem::path& file);
/// The same from a file's content, which need not outlive the call. `folder` has an ONNX model's
/// external data. Without it the model may have none.
ModelFile parse_model_file(std::string_view bytes, const std::filesystem::path& folder = {});
/// Reads a model's file and compiles it for the current machine, under `ModelFile::policy` of the
/// current context's policy.
Engine load_engine(const std::filesystem::path& file, const EngineOptions& options = {});

}  // namespace opweave

#pragma GCC visibility pop
