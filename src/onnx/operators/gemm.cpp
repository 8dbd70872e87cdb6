// MatMul, Gemm and Einsum.

#include <algorithm>
#include <cctype>

#include "call.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/matmul.hpp"
#include "opweave/ops/reduce.hpp"

namespace opweave::onnx {
namespace {

Results mat_mul(const Call& c) { return {matmul(c[0], c[1])}; }

Results gemm(const Call& c) {
  const double alpha = c.real("alpha", 1);
  const double beta = c.real("beta", 1);
  const bool adds = c.has(2) && beta != 0;
  // In a half type alpha and beta would be rounded, and the matmul could overflow before it is
  // scaled.
  const auto operand = [&](const Array& x) {
    return alpha != 1 || (adds && beta != 1) ? widened(x) : x;
  };
  const Array a = operand(c.flag("transA") && c[0].rank() > 1 ? c[0].transpose() : c[0]);
  const Array b = operand(c.ranked(1, 2, 2));
  const Array weights = c.flag("transB") ? b : b.transpose();
  const bool is_real = is_floating(a.dtype());
  if (is_real && adds && alpha == 1 && beta == 1 && sizes_of(c[2]) == sizes_of(weights).first(1))
    return {linear(a, weights, c[2])};
  const auto scaled = [&](const Array& x, double factor) {
    if (factor == 1) return x;
    if (!is_real) refuse("scaling integers");
    return mul(x, scalar_like(x, factor));
  };
  const Array product =
      scaled(is_real ? linear(a, weights) : matmul(a, weights.transpose()), alpha);
  return {as(adds ? add(product, scaled(operand(c[2]), beta)) : product, c[0].dtype())};
}

/// An operand of Einsum, with a label for each axis. Digits label the axes of an ellipsis.
struct Term {
  Size size(char label) const { return sizes_of(array)[static_cast<int>(labels.find(label))]; }

  Array array;
  std::string labels;
};

bool has(const std::string& labels, char label) { return labels.find(label) != std::string::npos; }

std::string without(std::string labels, const std::string& others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

std::string common(const std::string& a, const std::string& b) { return without(a, without(a, b)); }

/// Replaces the ellipsis in `labels` with `count` digits. They end with the same digit in every
/// term, so that the axes align from the right, as in broadcasting.
std::string spelled_out(std::string labels, std::int64_t count) {
  const std::string_view digits = "01234567";
  const std::size_t at = labels.find("...");
  if (at != std::string::npos) labels.erase(at, 3);
  if (!std::ranges::all_of(labels, [](unsigned char label) { return std::isalpha(label) != 0; }))
    invalid("the equation has the term '", labels, "', expected letters and at most one ellipsis");
  if (at != std::string::npos && count > 0) labels.insert(at, digits.substr(digits.size() - count));
  return labels;
}

Array arranged(const Term& term, const std::string& order) {
  Dims axes;
  for (const char label : order) axes.push_back(static_cast<std::int64_t>(term.labels.find(label)));
  return term.array.permute(axes);
}

/// Takes the diagonal wherever a label repeats.
Term with_unique_labels(Term term) {
  for (int axis = 0; axis < term.array.rank(); ++axis) {
    const char label = term.labels[axis];
    const int first = static_cast<int>(term.labels.find(label));
    if (first == axis) continue;
    const std::int64_t size = term.size(label).fix();
    if (size != sizes_of(term.array)[axis])
      invalid("the axes labelled ", std::string(1, label), " differ in size");
    Dims order = Dims::iota(term.array.rank());
    order.erase(axis);
    order.erase(first);
    order.append(Dims{first, axis});
    const Array square = term.array.permute(order);
    Sizes shape = sizes_of(square).first(square.rank() - 1);
    shape.back() = size * size;
    term.labels.erase(axis, 1).erase(first, 1).push_back(label);
    return with_unique_labels({reshape(square, shape).slice(-1, {.step = size + 1}), term.labels});
  }
  return term;
}

Term summed_to(const Term& term, const std::string& kept) {
  Dims axes;
  for (const char label : without(term.labels, kept))
    axes.push_back(static_cast<std::int64_t>(term.labels.find(label)));
  return axes.empty() ? term : Term{sum(term.array, {axes}), common(term.labels, kept)};
}

/// Repeats each axis of size 1 that has one of these labels to the size that `other` gives it.
Term broadcast(Term term, const Term& other, const std::string& labels) {
  Sizes shape = sizes_of(term.array);
  for (const char label : labels) {
    if (term.size(label) == other.size(label) || term.size(label) != 1) continue;
    shape[static_cast<int>(term.labels.find(label))] = other.size(label);
    term.array = broadcast_to(term.array, shape);
  }
  return term;
}

/// Contracts two terms with one batched matmul, summing over the labels that are not `kept`.
Term contracted(Term a, Term b, const std::string& kept) {
  a = summed_to(a, kept + b.labels);
  b = summed_to(b, kept + a.labels);
  const std::string batch = common(common(a.labels, b.labels), kept);
  const std::string inner = without(a.labels, kept);
  const std::string rows = without(a.labels, b.labels);
  const std::string columns = without(b.labels, a.labels);
  a = broadcast(a, b, inner);
  b = broadcast(b, a, inner);
  const auto sizes = [](const Term& term, const std::string& labels) {
    Sizes shape;
    for (const char label : labels) shape.push_back(term.size(label));
    return shape;
  };
  const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
    Sizes shape = sizes(term, batch);
    shape.append({sizes(term, down).product(), sizes(term, across).product()});
    return reshape(arranged(term, batch + down + across), shape);
  };
  if (sizes(a, inner) != sizes(b, inner)) {
    fail(ErrorCode::shape, "the summed axes have the sizes ", sizes(a, inner), " and ",
         sizes(b, inner), ", expected equal sizes or 1");
  }
  const Array product = matmul(matrices(a, rows, inner), matrices(b, inner, columns));
  Sizes shape = sizes_of(product).first(product.rank() - 2);
  shape.append(sizes(a, rows));
  shape.append(sizes(b, columns));
  return {reshape(product, shape), batch + rows + columns};
}

std::vector<Term> read_terms(const Call& c, const std::string& list) {
  std::vector<Term> terms;
  for (std::size_t start = 0; start <= list.size();) {
    const std::size_t end = std::min(list.find(',', start), list.size());
    const std::string written = list.substr(start, end - start);
    const Array& array = c[terms.size()];
    terms.push_back(
        {array, spelled_out(written, array.rank() - std::ssize(spelled_out(written, 0)))});
    if (std::ssize(terms.back().labels) != array.rank())
      fail(ErrorCode::shape, "the term '", written, "' does not fit the shape ", array.shape());
    start = end + 1;
  }
  expect_count("the equation", terms.size(), c.inputs.size());
  return terms;
}

/// The labels of the result. If the equation has no arrow, they are the ellipsis and then the
/// labels that occur once, in ASCII order.
std::string result_labels(const std::vector<Term>& terms,
                          const std::optional<std::string>& written) {
  std::string all;
  for (const Term& term : terms) all += term.labels;
  const std::string ellipsis = common("01234567", all);
  if (written) {
    std::string labels = spelled_out(*written, std::ssize(ellipsis));
    for (const char label : labels) {
      if (!has(all, label) || std::ranges::count(labels, label) > 1)
        invalid("the result is '", *written, "', expected distinct labels of the operands");
    }
    return labels;
  }
  std::string once = without(all, ellipsis);
  std::erase_if(once, [&](char label) { return std::ranges::count(all, label) > 1; });
  std::ranges::sort(once);
  return ellipsis + once;
}

Results einsum(const Call& c) {
  std::string equation = c.required<std::string>("equation");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::vector<Term> terms = read_terms(c, equation.substr(0, arrow));
  const std::string wanted = result_labels(
      terms, arrow == std::string::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)));
  // A single matmul or sum rounds a half type once. With more steps the terms are widened to f32,
  // so that nothing is rounded in between.
  const auto sums_alone = [&](int i) {
    return !without(terms[i].labels, wanted + terms[1 - i].labels).empty();
  };
  if (terms.size() > 2 || (terms.size() == 2 && (sums_alone(0) || sums_alone(1)))) {
    for (Term& term : terms) term.array = widened(term.array);
  }
  Term result = with_unique_labels(terms[0]);
  for (std::size_t i = 1; i < terms.size(); ++i) {
    std::string kept = wanted;
    for (std::size_t later = i + 1; later < terms.size(); ++later) kept += terms[later].labels;
    result = contracted(result, with_unique_labels(terms[i]), kept);
  }
  return {as(arranged(summed_to(result, wanted), wanted), c[0].dtype())};
}

}  // namespace

Converters gemm_operators() { return {{"Einsum", einsum}, {"Gemm", gemm}, {"MatMul", mat_mul}}; }

}  // namespace opweave::onnx
