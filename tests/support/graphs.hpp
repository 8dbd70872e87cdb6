#pragma once

#include <random>

#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {

/// Seeded values from -1 to 1.
Array noise(const Shape& shape, unsigned seed);

/// A graph of one f32 input "x", of any shape, and one output.
Graph graph_of(std::function<Array(const Array& x, const NamedArrays&)> body,
               NamedArrays weights = {});

/// The operation of each of the engine's steps for this "x".
std::vector<std::string> steps_for(Engine& engine, const Array& x);

/// Within 1e-4 of the expected array's largest magnitude, or of 1.
::testing::AssertionResult is_close(const Array& actual, const Array& expected,
                                    double tolerance = 1e-4);

/// About 25 calls and views on the images "x" and "y", chosen by the seed and the shapes alone.
Graph random_graph(unsigned seed);

/// Compiles that graph under `policy`, and holds its runs to the eager results: twice with new
/// outputs, and with inputs and destinations in other layouts.
void check_random_graph(unsigned seed, const Policy& policy, const EngineOptions& options = {});

}  // namespace opweave::testing
