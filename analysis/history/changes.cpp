#include "analysis/history/changes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/findings/rule.h"
#include "analysis/model/wording.h"
#include "analysis/replay/price.h"
#include "trace/units.h"

namespace dprof::analysis {
namespace {

constexpr std::size_t kMostBins = 256;
/// Fewer have no spread to judge by.
constexpr int kFewestBinsOnSide = 4;
/// Healthy jobs wander by a few percent as their GPUs warm up.
constexpr double kLeastChange = 0.05;
/// Neighbouring bins share their noise, so this does not shrink with their number. An even drift
/// gives 2.7σ, and has no point at which it began.
constexpr double kChangeSigmas = 4;

Series slice_of(const Series& values, Interval<int> range) {
  return {values.begin() + range.start, values.begin() + range.end};
}

/// By least squares, of logarithms so that a few long bins do not decide it.
std::optional<int> best_split(const Series& medians, Interval<int> range) {
  Series sums{0};
  for (const double ns : slice_of(medians, range)) {
    sums.push_back(sums.back() + std::log(std::max(1.0, ns)));
  }
  std::optional<std::pair<double, int>> best;
  const auto count = static_cast<int>(range.length());
  for (int left = 1; left < count; ++left) {
    const double difference = sums[left] / left - (sums[count] - sums[left]) / (count - left);
    const std::pair fit(difference * difference * left * (count - left), range.start + left);
    best = std::max(fit, best.value_or(fit));
  }
  return best ? std::optional(best->second) : std::nullopt;
}

bool differ(const Series& before, const Series& after) {
  const double difference = std::abs(lower_median(after) - lower_median(before));
  return std::ssize(before) >= kFewestBinsOnSide && std::ssize(after) >= kFewestBinsOnSide &&
         difference >= kLeastChange * lower_median(before) &&
         difference >= kChangeSigmas * std::max(robust_sigma(before), robust_sigma(after));
}

/// The edges of the stretches of one length, from the range's start to its end. A second change
/// widens its side's spread and so hides the first. Hence all splits are made first, and then those
/// that do not count are taken back, the last made first.
std::vector<int> find_edges(const Series& medians, Interval<int> all) {
  constexpr std::size_t kMostSplits = 15;
  std::vector<Interval<int>> ranges{all};
  std::vector<int> splits;
  for (std::size_t next = 0; next < ranges.size() && splits.size() < kMostSplits; ++next) {
    const Interval<int> range = ranges[next];
    if (const std::optional<int> split = best_split(medians, range)) {
      splits.push_back(*split);
      ranges.insert(ranges.end(), {{range.start, *split}, {*split, range.end}});
    }
  }
  std::vector<int> edges = splits;
  edges.insert(edges.end(), {all.start, all.end});
  std::ranges::sort(edges);
  const auto is_idle = [&](int split) {
    const auto edge = std::ranges::lower_bound(edges, split);
    return !differ(slice_of(medians, {edge[-1], split}), slice_of(medians, {split, edge[1]}));
  };
  for (auto idle = splits.rend();
       (idle = std::find_if(splits.rbegin(), splits.rend(), is_idle)) != splits.rend();) {
    std::erase(edges, *idle);
    splits.erase(std::next(idle).base());
  }
  return edges;
}

/// The finding that holds for most iterations since the change, and hardly before it.
Finding* accounting_for(const PaceChange& change, int end, std::vector<Finding>& findings) {
  for (Finding& finding : findings) {
    const auto since =
        finding.iterations.end() - std::ranges::lower_bound(finding.iterations, change.iteration);
    const bool began_then = 2 * since > std::ssize(finding.iterations);
    if (began_then && (finding.kind == "straggler"
                           ? finding.ranks == change.ranks || change.cause.empty()
                           : finding.kind == "slow_steps" && 2 * since > end - change.iteration)) {
      return &finding;
    }
  }
  return nullptr;
}

Finding slowdown_of(const PaceChange& change, Nanos lasting_ns, int end, const Result& result) {
  Finding finding{.kind = "slowdown", .ranks = change.ranks, .cause = change.cause};
  finding.iterations.resize(end - change.iteration);
  std::iota(finding.iterations.begin(), finding.iterations.end(), change.iteration);
  finding.set(price_over_all_steps(result, lasting_ns * std::ssize(finding.iterations)));
  finding.message = fmt::format("{} They stayed longer to the end, which cost {}.", change.message,
                                findings::saving(finding));
  finding.advice = fmt::format(
      "Look for what changed at that time, in the job or on its hosts. Compare `dprof report RUN "
      "--iterations 0-{}` with `--iterations {}-`.",
      change.iteration - 1, change.iteration);
  return finding;
}

}  // namespace

void ChangeLog::add(const Iteration& iteration) {
  first_iteration_ = lengths_.empty() ? iteration.index : first_iteration_;
  // A damaged history can lack some.
  lengths_.resize(std::max<std::size_t>(lengths_.size(), iteration.index - first_iteration_), NAN);
  while (lengths_.size() >= kMostBins * bin_size_) {
    halve_bins();
  }
  bins_.resize(lengths_.size() / bin_size_ + 1);
  const bool is_partial = iteration.iteration_class == IterationClass::kPartial;
  lengths_.push_back(is_partial ? NAN : static_cast<float>(iteration.interval.length()));
  Bin& bin = bins_.back();
  for (const RowIteration& row : iteration.rows) {
    if (const Figures& figures = row.figures; figures.compute_ns) {
      bin.resize(std::max<std::size_t>(bin.size(), row.row + 1));
      Sums& sums = bin[row.row];
      sums.ns[kWork] +=
          static_cast<float>(*figures.compute_ns + figures.exposed_memory_ns.value_or(0));
      sums.ns[kIdle] += static_cast<float>(figures.idle_ns.value_or(0));
      sums.ns[kTransfer] += static_cast<float>(row.exposed_transfer_ns);
      sums.count += 1;
    }
  }
}

void ChangeLog::halve_bins() {
  std::vector<Bin> halved((bins_.size() + 1) / 2);
  for (std::size_t place = 0; place < bins_.size(); ++place) {
    Bin& bin = halved[place / 2];
    bin.resize(std::max(bin.size(), bins_[place].size()));
    for (std::size_t row = 0; row < bins_[place].size(); ++row) {
      std::ranges::transform(bin[row].ns, bins_[place][row].ns, bin[row].ns.begin(), std::plus());
      bin[row].count += bins_[place][row].count;
    }
  }
  bins_ = std::move(halved);
  bin_size_ *= 2;
}

/// Of the full bins. One that has only partial iterations repeats the one before.
Series ChangeLog::medians() const {
  Series all;
  for (std::size_t first = 0; first + bin_size_ <= lengths_.size(); first += bin_size_) {
    const auto bin = std::span(lengths_).subspan(first, bin_size_);
    const double median = lower_median({bin.begin(), bin.end()});
    all.push_back(!std::isnan(median) ? median : all.empty() ? 0 : all.back());
  }
  return all;
}

/// Near the start of the bin, the place that leaves fewest iterations nearer to the other side's
/// length.
int ChangeLog::first_of_new_length(int bin, double before_ns, double after_ns) const {
  int balance = 0;
  std::pair best(0, (bin - 1) * bin_size_);
  for (std::size_t place = best.second; place < (bin + 1) * bin_size_; ++place) {
    const double ns = lengths_[place];
    balance += std::isnan(ns) ? 0 : std::abs(ns - before_ns) < std::abs(ns - after_ns) ? 1 : -1;
    best = balance > best.first ? std::pair(balance, place + 1) : best;
  }
  return first_iteration_ + static_cast<int>(best.second);
}

Series ChangeLog::growth_of(Part part, Bins before, Bins after, std::size_t rows) const {
  const auto median_in = [&](Bins bins, std::size_t row) {
    Series means;
    for (const Bin& bin : std::span(bins_).subspan(bins.start, bins.length())) {
      if (row < bin.size() && bin[row].count > 0) {
        means.push_back(bin[row].ns.at(part) / bin[row].count);
      }
    }
    return lower_median(std::move(means));
  };
  Series growth(rows);
  for (std::size_t row = 0; row < rows; ++row) {
    growth[row] = median_in(after, row) - median_in(before, row);
  }
  return growth;
}

/// A part accounts for the change if it moved by half as much: on some rows beyond the others, or
/// failing that on most. Waiting is no such part, since it only follows another rank's.
std::string ChangeLog::explain(Bins before, Bins after, const std::vector<Row>& rows,
                               PaceChange& change) const {
  const double sign = change.after_ns > change.before_ns ? 1 : -1;
  const double least_ns = sign * static_cast<double>(change.after_ns - change.before_ns) / 2;
  const bool has_gpu = rows.front().device.has_value();
  const std::array<std::pair<const char*, const char*>, kParts> names{
      {{has_gpu ? "gpu" : "host", has_gpu ? "the GPU work" : "the computation"},
       {"host", "the time that the GPU waits for the host"},
       {"network", "the exposed transfers"}}};
  for (const bool on_most : {false, true}) {
    for (const Part part : {kWork, kIdle, kTransfer}) {
      Series growth = growth_of(part, before, after, rows.size());
      std::ranges::transform(growth, growth.begin(), [&](double ns) { return sign * ns; });
      const double usual_ns = lower_median(growth);
      const double most_ns = quantile(growth, 1);
      if (!((on_most ? usual_ns : most_ns - usual_ns) >= least_ns)) {
        continue;
      }
      for (std::size_t row = 0; !on_most && row < rows.size(); ++row) {
        if (growth[row] - usual_ns >= least_ns &&
            (change.ranks.empty() || change.ranks.back() != rows[row].rank)) {
          change.ranks.push_back(rows[row].rank);
        }
      }
      change.cause = names.at(part).first;
      return fmt::format(", when {} {} by {}{}", names.at(part).second,
                         sign > 0 ? "grew" : "shrank",
                         findings::duration(on_most ? usual_ns : most_ns),
                         !on_most          ? " on " + name_ranks(change.ranks)
                         : rows.size() > 1 ? " on most ranks"
                                           : "");
    }
  }
  return "";
}

void ChangeLog::finish(const IterationClasses& classes, bool adds_findings, Result& result) const {
  const Series all = medians();
  const auto size = static_cast<int>(bin_size_);
  const int first = (std::max(0, classes.first_settled - first_iteration_) + size / 2) / size;
  if (std::ssize(all) - first < 2 * kFewestBinsOnSide) {
    return;
  }
  const std::vector<int> edges = find_edges(all, {first, static_cast<int>(all.size())});
  for (std::size_t edge = 1; edge + 1 < edges.size(); ++edge) {
    const Bins before{edges[edge - 1], edges[edge]};
    const Bins after{edges[edge], edges[edge + 1]};
    const double before_ns = lower_median(slice_of(all, before));
    const double after_ns = lower_median(slice_of(all, after));
    PaceChange change{first_of_new_length(after.start, before_ns, after_ns),
                      std::llround(before_ns), std::llround(after_ns)};
    const std::string reason = explain(before, after, result.rows, change);
    change.message =
        fmt::format("Steps {} {:.0f}% at iteration {}, from {} to {}{}.",
                    after_ns > before_ns ? "grew" : "shrank",
                    100 * std::abs(after_ns / std::max(1.0, before_ns) - 1), change.iteration,
                    format_duration(change.before_ns), format_duration(change.after_ns), reason);
    result.changes.push_back(std::move(change));
  }

  // What a change costs is as much of it as no later one took back.
  const int end = first_iteration_ + static_cast<int>(lengths_.size());
  Nanos shortest_ns = std::numeric_limits<Nanos>::max();
  for (auto change = result.changes.rbegin(); adds_findings && change != result.changes.rend();
       ++change) {
    shortest_ns = std::min(shortest_ns, change->after_ns);
    const Nanos lasting_ns = shortest_ns - change->before_ns;
    if (static_cast<double>(lasting_ns) < kLeastChange * static_cast<double>(change->before_ns)) {
      continue;
    }
    if (Finding* finding = accounting_for(*change, end, result.findings)) {
      finding->message += " " + change->message;
    } else {
      result.findings.push_back(slowdown_of(*change, lasting_ns, end, result));
    }
  }
}

}  // namespace dprof::analysis
