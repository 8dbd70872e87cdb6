// The conformance matrix asks for a graph's engines thousands of times, and cuDNN takes up to a
// tenth of a second to answer. So the linker sends the question here, where answers are kept.

#include <algorithm>
#include <deque>
#include <tuple>

#include "backends/cuda/cudnn/frontend.hpp"
#include "cuda/emulation/machine.hpp"

namespace opweave::emulation {

using Limit = std::optional<std::int64_t>;
using Offers = std::vector<cudnn::Offer>;

decltype(cudnn::engines_for) real_engines_for asm("__real_" OPWEAVE_ENGINES_FOR);
decltype(cudnn::engines_for) remembered_engines_for asm("__wrap_" OPWEAVE_ENGINES_FOR);

Offers remembered_engines_for(const cudnn::Graph& graph, cudnn::Gpu gpu, cudnn::Advice advice,
                              Limit workspace_limit) {
  using Question = std::tuple<cudnn::Advice, Limit, cudnn::Graph>;
  static auto* const answers = new std::deque<std::pair<Question, Offers>>;
  const auto lock = enter_runtime();
  const Question question{advice, workspace_limit, graph};
  const auto found = std::ranges::find(*answers, question, &std::pair<Question, Offers>::first);
  if (found != answers->end()) return found->second;
  return answers->emplace_front(question, real_engines_for(graph, gpu, advice, workspace_limit))
      .second;
}

}  // namespace opweave::emulation
