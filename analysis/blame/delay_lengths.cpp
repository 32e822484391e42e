#include "analysis/blame/delay_lengths.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace dprof::analysis {
namespace {

/// The peers that are never late.
std::vector<Series> prompt_peers(std::span<const Series> peers, std::span<const Outlier> outliers) {
  std::vector<Series> prompt;
  for (std::size_t peer = 0; peer < peers.size(); ++peer) {
    if (!std::ranges::binary_search(outliers, peer, {}, &Outlier::peer)) {
      prompt.push_back(peers[peer]);
    }
  }
  return prompt;
}

/// To name nobody wrongly, a delay is found against a peer's median, which its delays have raised.
/// It is measured against the periods without one.
void measure_occasional(const Series& times, const Series& prompt, const std::vector<int>& judged,
                        Series& delays) {
  Series gaps;
  for (const int period : judged) {
    gaps.push_back(delays[period] > 0 ? NAN : times[period] - prompt[period]);
  }
  const double usual_gap = lower_median(std::move(gaps));
  for (const int period : judged) {
    const double ns = times[period] - prompt[period] - usual_gap;
    if (delays[period] > 0 && !std::isnan(ns)) {
      delays[period] = std::max(0.0, ns);
    }
  }
}

/// An excess is the delay plus the noise of all the peer's other work. Removing too much in one
/// step does not make up for removing too little in the next, so that noise would lower the gain.
void smooth(double noise_ns, Series& delays) {
  Series lengths = delays;
  std::erase(lengths, 0.0);
  const double usual = lower_median(lengths);
  const auto is_usual = [&](double ns) {
    return ns > 0 && std::abs(ns - usual) <= kWidestNoiseSigmas * noise_ns;
  };
  std::erase_if(lengths, std::not_fn(is_usual));
  if (!lengths.empty()) {
    std::ranges::replace_if(delays, is_usual,
                            sum_of(lengths) / static_cast<double>(lengths.size()));
  }
}

}  // namespace

void estimate_delays(std::span<const Series> peers, const std::vector<int>& judged, double noise_ns,
                     std::span<Outlier> outliers) {
  Series prompt;
  for (Outlier& outlier : outliers) {
    if (!outlier.occasional.empty() && outliers.size() < peers.size()) {
      if (prompt.empty()) {
        prompt = typical_of(prompt_peers(peers, outliers));
      }
      measure_occasional(peers[outlier.peer], prompt, judged, outlier.occasional);
    }
    smooth(noise_ns, outlier.occasional);
    smooth(noise_ns, outlier.persistent);
  }
}

}  // namespace dprof::analysis
