#include "runtime/verify.hpp"

#include "plan/agreement.hpp"
#include "runtime/frame.hpp"

namespace opweave {

Verification::Verification(const Frame& frame, const Sample& sample)
    : expected_(reference_values(frame.problem, sample)), before_(frame.outputs.size()) {
  if (expected_ && frame.route().plan.error_growth > 1) {
    Problem bare = frame.problem;
    bare.inputs.resize(bare.input_count());
    bare.epilogue.clear();
    Sample own = sample;
    own.inputs = own.inputs.first(bare.inputs.size());
    sums_ = frame.problem.epilogue.empty() ? expected_->front()
                                           : reference_values(bare, own).value().front();
  }
  for (int i = 0; i < std::ssize(before_); ++i) {
    if (!frame.problem.accumulates(i)) continue;
    const Array& destination = *frame.outputs[i].destination;
    before_[i] =
        read_values(frame.problem, destination.descriptor(), destination.data(), frame.queue);
  }
}

void Verification::check(const Frame& frame, std::span<const Array> results) const {
  const Problem& problem = frame.problem;
  for (int i = 0; expected_ && i < std::ssize(results); ++i) {
    if (!problem.wants(i)) continue;
    const std::vector<double> actual =
        read_values(problem, results[i].descriptor(), results[i].data(), frame.queue);
    Tolerance tolerance = tolerance_for(problem, i);
    if (i == 0) tolerance = for_mixed_neighbours(tolerance, sums_);
    if (const auto wrong = disagreement(actual, (*expected_)[i], tolerance, before_[i])) {
      fail(ErrorCode::mismatch, problem.op->name, ": ", frame.route().candidate,
           " differs from the reference in ", problem.output_name(i), ": ", *wrong, ", for ",
           problem);
    }
  }
}

}  // namespace opweave
