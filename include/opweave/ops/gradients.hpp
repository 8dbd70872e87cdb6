#pragma once

#pragma GCC visibility push(default)

namespace opweave {

/// One T for each gradient of a layer with weights and a bias.
template <class T>
struct LayerGradients {
  T x = {};
  T weights = {};
  T bias = {};
};

}  // namespace opweave

#pragma GCC visibility pop
