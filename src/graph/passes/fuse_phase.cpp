// ONNX has no atan2, so exporters spell the phase of a spectrum as
//
//     where(x < 0, where(y > 0, atan(y / x) + pi, atan(y / x) - pi), atan(y / x))
//
// That is atan2(y, x) unless y is exactly 0. There it gives -pi in place of pi, or NaN if x is 0
// too. Models rely on an FFT's rounding noise never to meet that case, but ours gives exact zeros
// where the answer is zero. A change of y by less than the FFT's rounding would give a finite
// angle of either sign, so for an FFT's result, and only for that, atan2 keeps the graph's answer.

#include <numbers>

#include "graph/passes/passes.hpp"
#include "graph/passes/pattern.hpp"
#include "opweave/ops/elementwise.hpp"

namespace opweave::graph {
namespace {

using namespace patterns;

/// Whether the value's elements are picked from a Fourier transform's result.
bool is_from_spectrum(const Rewriter& r, ValueId value) {
  const Node* node = r.old().producer(value);
  while (node != nullptr && node->epilogue.empty() &&
         (node->op == nullptr || node->is("index_select")))
    node = r.old().producer(node->inputs[0]);
  return node != nullptr && (node->is("fft") || node->is("rfft"));
}

}  // namespace

void fuse_phase(Rewriter& r, const Node& node) {
  static const Pattern angle = variable('a');
  static const Pattern pi = number(std::numbers::pi);
  static const Pattern turned = call("where", {call("greater", {variable('y'), number(0)}),
                                               call("add", {angle, pi}), call("sub", {angle, pi})});
  static const Pattern phase =
      call("where", {call("less", {variable('x'), number(0)}), turned, angle});

  const std::optional<Match> found = match(r, phase, node.outputs[0]);
  if (!found) return;
  const ValueId x = (*found)['x'];
  const ValueId y = (*found)['y'];
  const Node* const arc = r.made_by((*found)['a'], "atan");
  const Node* const slope = arc != nullptr ? r.made_by(arc->inputs[0], "div") : nullptr;
  if (slope != nullptr && slope->inputs[0] == y && slope->inputs[1] == x &&
      same(r.type((*found)['a']), r.type(node.outputs[0])) && is_from_spectrum(r, x) &&
      is_from_spectrum(r, y) && found->numbers_agree(r))
    r.replace(node, atan2(r[y], r[x]));
}

}  // namespace opweave::graph
