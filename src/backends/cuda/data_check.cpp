#include "backends/cuda/data_check.hpp"

#include <algorithm>
#include <atomic>
#include <vector>

#include "backends/cuda/device/pool.hpp"
#include "backends/cuda/device/queue.hpp"
#include "ops/inference.hpp"

namespace opweave::cuda {
namespace {

using kernels::cuda::Mailbox;
using kernels::cuda::Stray;
using Reject = DataCheck::Reject;

/// A context's mailboxes. A stray's sender is the Reject of the plan that found it.
class Mailboxes final : public QueuePart {
 public:
  Mailboxes() : memory_(allocate_pinned(2 * sizeof(Mailbox))) { for_calls() = for_replays() = {}; }

  Mailbox& for_calls() { return reinterpret_cast<Mailbox*>(memory_.get())[0]; }
  Mailbox& for_replays() { return reinterpret_cast<Mailbox*>(memory_.get())[1]; }

  /// A report may be read after its graph and plan are gone.
  void keep(const std::shared_ptr<const Reject>& reject) {
    std::erase_if(captured_, [&](const auto& kept) {
      return kept.use_count() == 1 && kept.get() != sender().load();
    });
    if (std::ranges::count(captured_, reject) == 0) captured_.push_back(reject);
  }

  void report_bad_data() override {
    const auto* const reject = static_cast<const Reject*>(sender().load());
    if (reject == nullptr) return;
    const Stray stray = for_replays().stray;
    sender().store(nullptr);
    (*reject)(stray);
  }

 private:
  /// A graph may be running on a stream that the context does not wait for.
  std::atomic_ref<const void*> sender() { return std::atomic_ref(for_replays().sender); }

  std::shared_ptr<std::byte> memory_;
  std::vector<std::shared_ptr<const Reject>> captured_;
};

}  // namespace

DataCheck::DataCheck(const Problem& problem, Reject reject)
    : reject_(std::make_shared<Reject>(
          [op = problem.op, reject = std::move(reject)](const Stray& stray) {
            try {
              reject(stray);
            } catch (const Error& error) {
              rethrow_named(*op, error);
            }
          })) {}

kernels::cuda::StrayReport DataCheck::prepare(const Arguments& arguments, bool capturing) const {
  auto& mailboxes = queue_of(arguments).part<Mailboxes>();
  if (capturing) {
    mailboxes.keep(reject_);
    return {&mailboxes.for_replays(), reject_.get()};
  }
  mailboxes.for_calls() = {};
  return {&mailboxes.for_calls(), reject_.get()};
}

void DataCheck::await(const Arguments& arguments, const Mailbox& mailbox) const {
  arguments.queue->stream.synchronize();
  if (mailbox.sender != nullptr) (*reject_)(mailbox.stray);
}

}  // namespace opweave::cuda
