#pragma once

namespace opweave {

/// One T for each gradient of a layer with weights and a bias.
template <class T>
struct LayerGradients {
  T x = {};
  T weights = {};
  T bias = {};
};

}  // namespace opweave
