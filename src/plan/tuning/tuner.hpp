#pragma once

#include "plan/ranking.hpp"
#include "plan/tuning/trial.hpp"

namespace opweave {

/// Times the candidates on the calling thread and puts the fastest first. One whose numbers are off
/// gets a failure. Gives whether it timed anything: not if there is nothing to choose, and not if
/// memory is short or the data tells nothing, which leaves the ranking to be tuned another time.
bool tune(const Problem& problem, const Sample& sample, double budget_seconds, Ranking& ranking);

/// This thread's source of seconds for tuning. Tests replace it, so that they count and never time.
extern thread_local double (*tuning_clock)();

}  // namespace opweave
