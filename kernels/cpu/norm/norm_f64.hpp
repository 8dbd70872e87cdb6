#pragma once

#include <cstdint>

namespace opweave::kernels {

/// Any norm but lrn, on doubles. The data is a sequence of contiguous *runs*. A *set* is the runs
/// that share their statistics.
struct NormF64 {
  /// Null stands for an operand that is absent or skipped.
  struct Data {
    const double *grad, *x, *scale, *bias;
    /// Given, running or saved statistics.
    const double *mean, *variance, *rstd;
    /// The result, or the gradient of x. It overlaps no input.
    double* result;
    double *saved_mean, *saved_rstd, *running_mean, *running_variance, *grad_scale, *grad_bias;
    double momentum;
  };

  /// For a backward call: three statistics of each set.
  std::int64_t workspace() const { return 3 * sets * std::int64_t{sizeof(double)}; }
  void run(const Data& data, void* workspace) const;

  std::int64_t run_length;
  std::int64_t sets;
  std::int64_t runs_in_set;
  /// Whether runs go to the sets in turn, as in batch norm. Otherwise a set's runs are consecutive.
  bool is_interleaved;
  /// Runs take the parameters in turn, unless each element of a run has its own.
  std::int64_t parameters;
  bool has_parameter_for_each_element;
  bool is_centered;
  bool has_given_statistics;
  double epsilon;
  int threads;
};

}  // namespace opweave::kernels
