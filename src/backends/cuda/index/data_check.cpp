#include "backends/cuda/index/data_check.hpp"

#include "ops/inference.hpp"

namespace opweave::cuda {

DataCheck::DataCheck(const Problem& problem, Reject reject)
    : sender_(std::make_shared<ErrorSender>(
          [op = problem.op, reject = std::move(reject)](const kernels::cuda::OutOfRange& bad) {
            try {
              reject(bad);
            } catch (const Error& error) {
              rethrow_named(*op, error);
            }
          })) {}

}  // namespace opweave::cuda
