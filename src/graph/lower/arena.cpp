// One arena holds every intermediate value and workspace. Two buffers may share bytes unless both
// are alive at some step.

#include <algorithm>
#include <limits>
#include <numeric>
#include <ranges>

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
  for (std::pmr::vector<Place>* places : {&step.inputs, &step.outputs}) {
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
  ByteRange range() const { return {offset, offset + bytes}; }

  int buffer;
  Lifetime lifetime;
  std::int64_t bytes;
  std::int64_t offset = 0;
};

/// The offset of the smallest gap that holds `bytes`, or else the end of all. `taken` is sorted by
/// `begin`.
template <class Ranges>
std::int64_t tightest_gap(const Ranges& taken, std::int64_t bytes) {
  std::int64_t end = 0;
  std::int64_t tightest = std::numeric_limits<std::int64_t>::max();
  std::optional<std::int64_t> offset;
  for (const ByteRange& other : taken) {
    if (const std::int64_t gap = other.begin - end; gap >= bytes && gap < tightest) {
      tightest = gap;
      offset = end;
    }
    end = std::max(end, other.end);
  }
  return offset.value_or(end);
}

/// Assigns offsets by best fit: each buffer in turn gets the tightest gap between those already
/// placed whose lifetimes overlap its own. Gives the arena's size.
std::int64_t pack(std::vector<BufferInterval>& intervals, std::size_t steps) {
  std::int64_t size = 0;
  Occupancy occupancy(static_cast<int>(steps));
  for (BufferInterval& interval : intervals) {
    const auto [first, last] = interval.lifetime;
    interval.offset = tightest_gap(occupancy.taken(first, last), interval.bytes);
    size = std::max(size, checked_add(interval.offset, interval.bytes));
    occupancy.take(first, last, interval.range());
  }
  return size;
}

/// Best fit in the order of the steps, which is quick while few buffers are alive at once. Gives
/// the arena's size, or nothing if there are too many.
std::optional<std::int64_t> pack_by_linear_scan(std::vector<BufferInterval>& intervals) {
  constexpr std::size_t kMostAlive = 128;
  std::ranges::sort(intervals, {},
                    [](const BufferInterval& i) { return std::pair(i.lifetime.first, i.buffer); });
  std::int64_t size = 0;
  // In the order of their offsets.
  std::vector<BufferInterval> alive;
  for (BufferInterval& interval : intervals) {
    std::erase_if(alive, [&](const BufferInterval& other) {
      return other.lifetime.last < interval.lifetime.first;
    });
    if (alive.size() == kMostAlive) return std::nullopt;
    interval.offset =
        tightest_gap(alive | std::views::transform(&BufferInterval::range), interval.bytes);
    size = std::max(size, checked_add(interval.offset, interval.bytes));
    alive.insert(std::ranges::upper_bound(alive, interval.offset, {}, &BufferInterval::offset),
                 interval);
  }
  return size;
}

/// Placing the largest buffers first usually gives an arena no larger than the most bytes that are
/// `live` at one step. If not, this tries placing first the buffers that are live at the fullest
/// steps.
std::int64_t pack_tightly(std::vector<BufferInterval>& intervals,
                          const std::vector<std::int64_t>& live, std::size_t buffers) {
  std::ranges::stable_sort(intervals, std::greater(), &BufferInterval::bytes);
  const std::int64_t size = pack(intervals, live.size());
  if (size <= std::ranges::max(live)) return size;
  std::vector<BufferInterval> other = intervals;
  std::vector<std::int64_t> fullest(buffers);
  for (const auto& [buffer, lifetime, bytes, offset] : intervals)
    fullest[buffer] =
        *std::max_element(live.begin() + lifetime.first, live.begin() + lifetime.last + 1);
  std::ranges::stable_sort(other, std::greater(),
                           [&](const BufferInterval& t) { return fullest[t.buffer]; });
  const std::int64_t other_size = pack(other, live.size());
  if (other_size < size) intervals = std::move(other);
  return std::min(size, other_size);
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

void plan_arena(Program& program, bool in_haste) {
  std::vector<Lifetime> lifetimes = lifetimes_in(program);
  reuse_inputs(program, lifetimes);

  std::vector<BufferInterval> intervals;
  intervals.reserve(program.steps.size());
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

  const std::optional<std::int64_t> quick =
      in_haste ? pack_by_linear_scan(intervals) : std::nullopt;
  program.arena = quick && *quick - program.peak_live <= program.peak_live / 4
                      ? *quick
                      : pack_tightly(intervals, live, lifetimes.size());
  for (const BufferInterval& interval : intervals)
    program.buffers[interval.buffer].offset = interval.offset;
}

}  // namespace opweave::graph
