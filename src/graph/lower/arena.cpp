// One arena holds every intermediate value and workspace. Two buffers may share bytes unless both
// are alive at some step.

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/checked.hpp"
#include "graph/lower/lower.hpp"
#include "graph/lower/occupancy.hpp"
#include "plan/output_planner.hpp"

namespace opweave::graph {
namespace {

/// The alignment of each buffer: that of a GPU's allocations, and a multiple of a cache line.
constexpr std::int64_t kAlignment = 256;

struct Lifetime {
  bool is_empty() const { return last < first; }

  int first = std::numeric_limits<int>::max();
  int last = -1;
};

template <class Visit>
void for_each_place(Step& step, const Visit& visit) {
  for (std::vector<Place>* places : {&step.inputs, &step.outputs}) {
    for (Place& place : *places) {
      if (place) visit(place);
    }
  }
  if (step.workspace) visit(step.workspace);
}

std::vector<Lifetime> lifetimes_in(Program& program) {
  std::vector<Lifetime> lifetimes(program.buffers.size());
  for (int i = 0; i < std::ssize(program.steps); ++i) {
    for_each_place(program.steps[i], [&](const Place& place) {
      if (program.buffers[place.buffer].space == Buffer::Space::arena)
        lifetimes[place.buffer] = {std::min(lifetimes[place.buffer].first, i), i};
    });
  }
  return lifetimes;
}

/// Makes steps run in place: a result that has a buffer to itself takes over the buffer of one of
/// the step's inputs, if that input fills its buffer and is not read again.
void reuse_inputs(Program& program, std::vector<Lifetime>& lifetimes) {
  std::vector<int> aliases(program.buffers.size());
  std::iota(aliases.begin(), aliases.end(), 0);
  for (int now = 0; now < std::ssize(program.steps); ++now) {
    Step& step = program.steps[now];
    for_each_place(step, [&](Place& place) { place.buffer = aliases[place.buffer]; });
    for (int i = 0; step.choice && i < std::ssize(step.outputs); ++i) {
      Place& output = step.outputs[i];
      if (step.actions[i] != Action::direct || !fills_buffer(program, output)) continue;
      const auto input = std::ranges::find_if(step.inputs, [&](const Place& place) {
        return place && fills_buffer(program, place) && lifetimes[place.buffer].last == now &&
               place.descriptor.matches(output.descriptor) &&
               std::ranges::count(step.outputs, place.buffer, &Place::buffer) == 0 &&
               may_overwrite(step, i, place);
      });
      if (input == step.inputs.end()) continue;
      lifetimes[input->buffer].last = std::exchange(lifetimes[output.buffer], {}).last;
      output.buffer = aliases[output.buffer] = input->buffer;
      step.actions[i] = Action::in_place;
    }
  }
}

struct BufferInterval {
  int buffer;
  Lifetime lifetime;
  std::int64_t bytes;
  std::int64_t offset = 0;
};

/// Assigns offsets by best fit: each buffer in turn gets the tightest gap between those already
/// placed whose lifetimes overlap its own. Gives the arena's size.
std::int64_t pack(std::vector<BufferInterval>& intervals, std::size_t steps) {
  std::int64_t size = 0;
  Occupancy occupancy(static_cast<int>(steps));
  for (BufferInterval& interval : intervals) {
    const auto [first, last] = interval.lifetime;
    std::int64_t end = 0;
    std::int64_t tightest = std::numeric_limits<std::int64_t>::max();
    interval.offset = -1;
    for (const ByteRange& other : occupancy.taken(first, last)) {
      if (const std::int64_t gap = other.begin - end; gap >= interval.bytes && gap < tightest) {
        tightest = gap;
        interval.offset = end;
      }
      end = std::max(end, other.end);
    }
    if (interval.offset < 0) interval.offset = end;
    size = std::max(size, checked_add(interval.offset, interval.bytes));
    occupancy.take(first, last, {interval.offset, interval.offset + interval.bytes});
  }
  return size;
}

}  // namespace

bool may_overwrite(const Step& step, int output, const Place& input) {
  std::vector<Region> inputs;
  inputs.reserve(step.inputs.size());
  for (const Place& place : step.inputs)
    inputs.push_back(place.buffer == input.buffer ? place.region() : Region{});
  return plan_output(step.choice->problem, step.choice->entry->route(), output,
                     step.outputs[output].region(), inputs)
             .action == Action::in_place;
}

bool fills_buffer(const Program& program, const Place& place) {
  const Buffer& buffer = program.buffers[place.buffer];
  return buffer.space == Buffer::Space::arena && place.descriptor.is_dense() &&
         buffer.bytes == place.descriptor.extent().size();
}

void plan_arena(Program& program) {
  std::vector<Lifetime> lifetimes = lifetimes_in(program);
  reuse_inputs(program, lifetimes);

  std::vector<BufferInterval> intervals;
  // The bytes that are live at each step. It first holds the change at each step, and then the
  // running sum of that.
  std::vector<std::int64_t> live(program.steps.size() + 1);
  for (int i = 0; i < std::ssize(lifetimes); ++i) {
    if (lifetimes[i].is_empty() || program.buffers[i].bytes == 0) continue;
    const std::int64_t bytes = round_up(program.buffers[i].bytes, kAlignment);
    intervals.push_back({i, lifetimes[i], bytes});
    live[lifetimes[i].first] = checked_add(live[lifetimes[i].first], bytes);
    live[lifetimes[i].last + 1] = checked_add(live[lifetimes[i].last + 1], -bytes);
  }
  std::partial_sum(live.begin(), live.end(), live.begin(), checked_add);
  program.peak_live = std::ranges::max(live);

  // Placing the largest buffers first usually gives an arena no larger than `peak_live`, the lower
  // bound. If not, try placing first the buffers that are live at the fullest steps.
  std::ranges::stable_sort(intervals, std::greater(), &BufferInterval::bytes);
  program.arena = pack(intervals, live.size());
  if (program.arena > program.peak_live) {
    std::vector<BufferInterval> other = intervals;
    std::vector<std::int64_t> fullest(lifetimes.size());
    for (const auto& [buffer, lifetime, bytes, offset] : intervals)
      fullest[buffer] =
          *std::max_element(live.begin() + lifetime.first, live.begin() + lifetime.last + 1);
    std::ranges::stable_sort(other, std::greater(),
                             [&](const BufferInterval& t) { return fullest[t.buffer]; });
    if (const std::int64_t size = pack(other, live.size()); size < program.arena) {
      program.arena = size;
      intervals = std::move(other);
    }
  }
  for (const BufferInterval& interval : intervals)
    program.buffers[interval.buffer].offset = interval.offset;
}

}  // namespace opweave::graph
