#pragma once

#include <Eigen/Core>

namespace opweave::reference {

/// The log-softmax of one line, which must not be empty.
Eigen::ArrayXd log_softmax_of(const Eigen::ArrayXd& x);
/// The gradient of x, from that of `result`, which is log_softmax_of(x).
Eigen::ArrayXd log_softmax_gradient(const Eigen::ArrayXd& grad, const Eigen::ArrayXd& result);

}  // namespace opweave::reference
