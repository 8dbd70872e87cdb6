#pragma once

#include "plan/ranking.hpp"
#include "plan/tuning/trial.hpp"

namespace opweave {

/// Times the candidates on the calling thread and puts the fastest first. A candidate whose results
/// are wrong is marked as failed. Gives whether anything was timed. Nothing is if there is only one
/// candidate to choose. Nor is it if memory is short or the data is bad or ill-conditioned, and the
/// ranking is then left to be tuned another time.
bool tune(const Problem& problem, const Sample& sample, double budget_seconds, Ranking& ranking);

/// This thread's source of seconds for tuning. Tests replace it, so that they count and never time.
extern thread_local double (*tuning_clock)();

}  // namespace opweave
