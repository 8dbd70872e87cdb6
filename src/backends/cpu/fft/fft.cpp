// Each thread copies one line at a time into a buffer, and transforms it with Eigen's FFT, which is
// KISS FFT. That takes time in proportion to a length's largest prime factor, so other lengths than
// products of small primes go through Bluestein's algorithm. The library's code is scalar, so f64
// costs it no more than f32, and every type is transformed in f64.

#include <bit>
#include <complex>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "backends/common/fft/passes.hpp"
#include "backends/cpu/backend.hpp"
#include "backends/cpu/planning.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::cpu {
namespace {

using kernels::FftPass;
using Complex = std::complex<double>;

/// Eigen counts points in an int, and Bluestein's algorithm needs up to four times as many.
constexpr std::int64_t kMostPoints = 1 << 28;

bool has_only_small_factors(std::int64_t n) {
  for (const std::int64_t prime : {2, 3, 5, 7, 11, 13}) {
    while (n % prime == 0) n /= prime;
  }
  return n == 1;
}

/// A transform as a convolution with a chirp, whose length is a power of two.
class Bluestein {
 public:
  Bluestein(std::int64_t n, bool is_inverse)
      : chirp_(n), size_(static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>((2 * n) - 1))) {
    for (std::int64_t k = 0; k < n; ++k) {
      const double angle =
          std::numbers::pi * static_cast<double>(k * k % (2 * n)) / static_cast<double>(n);
      chirp_[k] = std::polar(1.0, is_inverse ? angle : -angle);
      padded_[k] = padded_[(size_ - k) % size_] = std::conj(chirp_[k]);
    }
    fft_.fwd(filter_.data(), padded_.data(), size_);
  }

  void run(const Complex* from, Complex* to) {
    std::ranges::fill(padded_, 0);
    for (std::size_t k = 0; k < chirp_.size(); ++k) padded_[k] = from[k] * chirp_[k];
    fft_.fwd(spectrum_.data(), padded_.data(), size_);
    for (std::int64_t k = 0; k < size_; ++k) spectrum_[k] *= filter_[k];
    fft_.inv(padded_.data(), spectrum_.data(), size_);
    for (std::size_t k = 0; k < chirp_.size(); ++k) to[k] = padded_[k] * chirp_[k];
  }

 private:
  std::vector<Complex> chirp_;
  std::int64_t size_;
  std::vector<Complex> padded_ = std::vector<Complex>(size_);
  std::vector<Complex> filter_ = padded_;
  std::vector<Complex> spectrum_ = padded_;
  Eigen::FFT<double> fft_;
};

/// One thread's tables and buffers for one pass.
class LineTransform {
 public:
  explicit LineTransform(const FftPass& pass)
      : pass_(pass), n_(pass.lines.length), given_(n_), result_(n_), reals_(n_) {
    fft_.SetFlag(Eigen::FFT<double>::Unscaled);
    fft_.SetFlag(Eigen::FFT<double>::HalfSpectrum);
    if (!has_only_small_factors(n_)) bluestein_.emplace(n_, pass.is_inverse);
    // Eigen makes its tables in the first transform, and a thread of a team must not throw.
    transform();
  }

  template <class T>
  void run(std::int64_t line, const T* from, T* to) {
    const FftPass pass = pass_;
    const std::int64_t source = pass.start_of(line, pass.read_length());
    const std::int64_t count = takes_reals() ? pass.read_length() : n_;
    for (std::int64_t k = 0; k < count; ++k) {
      const auto [real, imaginary] = pass.read(from, source, k);
      given_[k] = {real, imaginary};
      reals_[k] = real;
    }
    transform();
    const std::int64_t target = pass.start_of(line, pass.written_length());
    const bool gives_reals = takes_reals() && pass.kind == FftPass::Kind::half_to_real;
    for (std::int64_t k = 0; k < pass.written_length(); ++k)
      pass.write(to, target, k,
                 kernels::ComplexPair<double>{gives_reals ? reals_[k] : result_[k].real(),
                                              result_[k].imag()});
  }

 private:
  /// Whether it uses Eigen's transform between real values and a half, which is twice as fast.
  bool takes_reals() const {
    return pass_.kind != FftPass::Kind::pairs && !bluestein_ && n_ % 8 == 0;
  }

  void transform() {
    if (n_ == 1) {
      result_ = given_;
    } else if (bluestein_) {
      bluestein_->run(given_.data(), result_.data());
    } else if (takes_reals()) {
      pass_.is_inverse ? fft_.inv(reals_.data(), given_.data(), n_)
                       : fft_.fwd(result_.data(), reals_.data(), n_);
    } else {
      pass_.is_inverse ? fft_.inv(result_.data(), given_.data(), n_)
                       : fft_.fwd(result_.data(), given_.data(), n_);
    }
  }

  FftPass pass_;
  std::int64_t n_;
  std::vector<Complex> given_;
  std::vector<Complex> result_;
  std::vector<double> reals_;
  Eigen::FFT<double> fft_;
  std::optional<Bluestein> bluestein_;
};

template <class T>
Plan plan_fft(const Problem& problem) {
  Plan plan = row_major_plan_without_halves(problem);
  const FftPasses<T> passes(problem, plan);
  const int threads = kernels::threads_for(16 * problem.input(0).size(), problem.threads());
  for (const FftPass& pass : passes.all()) {
    if (pass.lines.length > kMostPoints) decline("an axis has more than ", kMostPoints, " points");
    plan.footprint += threads * pass.lines.length * 8 * std::int64_t{sizeof(double)};
  }
  plan.run = [=](const Arguments& a) {
    using Transforms = std::vector<LineTransform>;
    if (!a.state.has_value()) {
      Transforms made;
      for (const FftPass& pass : passes.all())
        made.insert(made.end(), threads, LineTransform(pass));
      a.state = std::move(made);
    }
    auto& transforms = std::any_cast<Transforms&>(a.state);
    passes.run(a, [&](std::size_t i, const T* from, T* to) {
      kernels::parallel_for(passes.all()[i].line_count(), threads,
                            [&](std::int64_t begin, std::int64_t end, int thread) {
                              for (std::int64_t line = begin; line < end; ++line)
                                transforms[(i * threads) + thread].run(line, from, to);
                            });
    });
  };
  return plan;
}

}  // namespace

void add_fft_kernels(std::vector<Kernel>& kernels) {
  const auto plan = [](const Problem& problem, const std::string& /*variant*/) {
    return with_real_type(problem, [&]<class T>(T) { return plan_fft<T>(problem); });
  };
  for (const char* op : kFourierNames) kernels.push_back({"eigen.fft", op, plan});
}

}  // namespace opweave::cpu
