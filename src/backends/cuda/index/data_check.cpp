#include "backends/cuda/index/data_check.hpp"

#include <algorithm>
#include <atomic>
#include <vector>

#include "backends/cuda/device/memory_pool.hpp"
#include "backends/cuda/device/queue.hpp"
#include "ops/inference.hpp"

namespace opweave::cuda {
namespace {

using kernels::cuda::ErrorFlag;
using kernels::cuda::OutOfRange;
using Reject = DataCheck::Reject;

/// A context's two error flags: one for direct calls, and one for replays of captured graphs. A
/// flag's `sender` points to the Reject of the plan that found the out-of-range index.
class ErrorFlags final : public QueuePart {
 public:
  ErrorFlags() : memory_(allocate_pinned(2 * sizeof(ErrorFlag))) {
    for_calls() = for_replays() = {};
  }

  ErrorFlag& for_calls() { return reinterpret_cast<ErrorFlag*>(memory_.get())[0]; }
  ErrorFlag& for_replays() { return reinterpret_cast<ErrorFlag*>(memory_.get())[1]; }

  /// Keeps a captured plan's Reject alive, because its report may be read after the graph and the
  /// plan are gone. Drops those that nothing can refer to any more.
  void keep(const std::shared_ptr<const Reject>& reject) {
    std::erase_if(captured_, [&](const auto& kept) {
      return kept.use_count() == 1 && kept.get() != sender().load();
    });
    if (std::ranges::count(captured_, reject) == 0) captured_.push_back(reject);
  }

  void report_bad_data() override {
    const auto* const reject = static_cast<const Reject*>(sender().load());
    if (reject == nullptr) return;
    const OutOfRange bad_index = for_replays().bad_index;
    sender().store(nullptr);
    (*reject)(bad_index);
  }

 private:
  /// The access is atomic because a graph may still be running, on a stream that the context does
  /// not wait for.
  std::atomic_ref<const void*> sender() { return std::atomic_ref(for_replays().sender); }

  std::shared_ptr<std::byte> memory_;
  std::vector<std::shared_ptr<const Reject>> captured_;
};

}  // namespace

DataCheck::DataCheck(const Problem& problem, Reject reject)
    : reject_(std::make_shared<Reject>(
          [op = problem.op, reject = std::move(reject)](const OutOfRange& bad_index) {
            try {
              reject(bad_index);
            } catch (const Error& error) {
              rethrow_named(*op, error);
            }
          })) {}

kernels::cuda::ErrorReport DataCheck::prepare(const Arguments& arguments, bool capturing) const {
  auto& error_flags = queue_of(arguments).part<ErrorFlags>();
  if (capturing) {
    error_flags.keep(reject_);
    return {&error_flags.for_replays(), reject_.get()};
  }
  error_flags.for_calls() = {};
  return {&error_flags.for_calls(), reject_.get()};
}

void DataCheck::await(const Arguments& arguments, const ErrorFlag& error_flag) const {
  arguments.queue->stream.synchronize();
  if (error_flag.sender != nullptr) (*reject_)(error_flag.bad_index);
}

}  // namespace opweave::cuda
