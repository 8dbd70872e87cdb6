#include "runtime/call/verify.hpp"

#include "runtime/call/frame.hpp"

namespace opweave {

Verification::Verification(const Frame& frame, const Sample& sample)
    : expected_(expectation_of(frame.problem, sample)), before_(frame.outputs.size()) {
  for (int i = 0; i < std::ssize(before_); ++i) {
    if (!frame.problem.accumulates(i)) continue;
    const Array& destination = *frame.outputs[i].destination;
    before_[i] =
        read_values(frame.problem, destination.descriptor(), destination.data(), frame.queue);
  }
}

void Verification::check(const Frame& frame, std::span<const Array> results) {
  const Problem& problem = frame.problem;
  for (int i = 0; expected_ && i < std::ssize(results); ++i) {
    if (!problem.wants(i)) continue;
    const std::vector<double> actual =
        read_values(problem, results[i].descriptor(), results[i].data(), frame.queue);
    if (const auto wrong =
            expected_->mismatch(problem, frame.route().plan, i, actual, before_[i])) {
      fail(ErrorCode::mismatch, problem.op->name, ": ", frame.route().candidate,
           " differs from the reference in ", problem.output_name(i), ": ", *wrong, ", for ",
           problem);
    }
  }
}

}  // namespace opweave
