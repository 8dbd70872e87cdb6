#pragma once

#include "plan/ranking.hpp"
#include "plan/trial.hpp"

namespace opweave {

/// Times the candidates on the calling thread and puts the fastest first. One whose numbers are off
/// gets a failure. Gives false, and times nothing, if fewer than two fast candidates take the
/// problem.
bool tune(const Problem& problem, const Sample& sample, double budget_seconds, Ranking& ranking);

/// This thread's source of seconds for tuning. Tests replace it, so that they count and never time.
extern thread_local double (*tuning_clock)();

}  // namespace opweave
