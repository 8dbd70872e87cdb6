#pragma once

/// Everything but interop/ (vendor types) and extend/ (new operators and kernels).
#include "opweave/array.hpp"
#include "opweave/caches.hpp"
#include "opweave/context.hpp"
#include "opweave/error.hpp"
#include "opweave/explain.hpp"
#include "opweave/ops/conv.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/matmul.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/norm.hpp"
#include "opweave/ops/pool.hpp"
#include "opweave/ops/softmax.hpp"
