#include "report/web/html.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <ostream>
#include <set>

#include "analysis/model/stretches.h"
#include "report/web/analysed_run.h"
#include "report/web/flame.h"
#include "report/web/page.h"
#include "report/web/tile.h"
#include "trace/errors.h"

namespace dprof::report {
namespace {

// Sizes of the whole file: one that fits any mail, and one that fits most.
constexpr std::size_t kSmallFileBytes = 1'900'000;
constexpr std::size_t kLargeFileBytes = 16'000'000;
constexpr std::size_t kSmallRunEvents = 1'000'000;
constexpr std::size_t kSmallRunRows = 64;
/// What an event adds to the file, about, as measured on PyTorch traces.
constexpr double kBytesPerEvent = 11;
/// The job's tracks and the counters are kept for the whole run, in about this many steps.
constexpr Nanos kCoarseSteps = 4'000;
/// When not even one iteration fits for all ranks, a few are kept for the ranks that matter.
constexpr std::size_t kFewestIterations = 2;

std::string packed(std::string_view bytes) {
  return base64(gzip(bytes, Effort::kSmall));
}

/// The findings' examples, the slowest iteration, a typical one, and then the rest from that one
/// on.
std::vector<AlignedInterval> stretches_by_interest(const analysis::Result& result) {
  std::vector<AlignedInterval> stretches;
  std::vector<const analysis::Iteration*> iterations;
  iterations.reserve(result.iterations.size());
  for (const analysis::Iteration& iteration : result.iterations) {
    iterations.push_back(&iteration);
  }
  for (const analysis::Finding& finding : result.findings) {
    for (const analysis::Iteration* iteration : iterations) {
      if (finding.example && touches(iteration->interval, *finding.example)) {
        stretches.push_back(iteration->interval);
      }
    }
    if (finding.example) {
      stretches.push_back(*finding.example);
    }
  }
  if (!iterations.empty()) {
    std::ranges::stable_sort(iterations, {},
                             [](const auto* one) { return one->interval.length(); });
    stretches.push_back(iterations.back()->interval);
    const std::size_t typical = iterations[iterations.size() / 2] - result.iterations.data();
    for (std::size_t i = 0; i < iterations.size(); ++i) {
      stretches.push_back(result.iterations[(typical + i) % iterations.size()].interval);
    }
  }
  return stretches;
}

/// The ranks that findings name, from the first finding's, and then the others.
std::vector<std::size_t> ranks_by_interest(const Timeline& timeline,
                                           const analysis::Result& result) {
  std::map<Rank, std::size_t> first_finding;
  for (std::size_t i = 0; i < result.findings.size(); ++i) {
    for (const Rank rank : result.findings[i].ranks) {
      first_finding.try_emplace(rank, i);
    }
  }
  std::vector<std::size_t> groups;
  for (std::size_t i = 0; i < timeline.groups().size(); ++i) {
    if (timeline.groups()[i].kind == GroupKind::kRank) {
      groups.push_back(i);
      first_finding.try_emplace(timeline.groups()[i].rank, result.findings.size());
    }
  }
  std::ranges::stable_sort(groups, {},
                           [&](std::size_t i) { return first_finding[timeline.groups()[i].rank]; });
  return groups;
}

/// Gathers the parts of the timeline that fit in a number of bytes.
class EmbeddedTimeline {
 public:
  EmbeddedTimeline(const AnalysedRun& analysed, std::size_t bytes)
      : analysed_(analysed),
        timeline_(analysed.timeline()),
        whole_{timeline_.overlay().extent().start, timeline_.overlay().extent().end + 1},
        bytes_left_(bytes) {}

  /// Returns the share of the ranks whose events fitted.
  double gather(const analysis::Result& result, double bytes_per_event) {
    add_strips(whole_, bytes_left_ / 5);
    const std::size_t kept_for_ranks = bytes_left_ / 5 * 4;
    for (std::size_t i = 0; i < timeline_.groups().size() && bytes_left_ > kept_for_ranks; ++i) {
      if (timeline_.groups()[i].kind != GroupKind::kRank) {
        add_tile(i, whole_, whole_.length() / kCoarseSteps);
      }
    }
    const std::vector<std::size_t> ranks = ranks_by_interest(timeline_, result);
    const std::vector<AlignedInterval> stretches = choose_stretches(result, ranks, bytes_per_event);
    for (const AlignedInterval stretch : stretches) {
      add_tile(0, stretch, 0);
      if (stretch != whole_) {
        add_strips(stretch, bytes_left_ / 6 / stretches.size());
      }
    }
    const auto left_out = std::ranges::find_if_not(ranks, [&](std::size_t group) {
      return std::ranges::all_of(stretches,
                                 [&](auto stretch) { return add_tile(group, stretch, 0); });
    });
    return static_cast<double>(left_out - ranks.begin()) / static_cast<double>(ranks.size());
  }

  std::string json() const { return fmt::format(R"("strips":[{}],"tiles":[{}])", strips_, tiles_); }

 private:
  std::vector<AlignedInterval> choose_stretches(const analysis::Result& result,
                                                const std::vector<std::size_t>& ranks,
                                                double bytes_per_event) const {
    // Judged by the ranks of most interest, since an estimate goes through a rank's chunks.
    const auto bytes_for = [&](AlignedInterval stretch) {
      const std::size_t judged = std::min<std::size_t>(ranks.size(), 8);
      std::size_t events = 1;
      for (std::size_t i = 0; i < judged; ++i) {
        events += timeline_.estimate_events(timeline_.groups()[ranks[i]], stretch);
      }
      return static_cast<std::size_t>(bytes_per_event * events * ranks.size() / judged);
    };
    if (bytes_for(whole_) <= bytes_left_) {
      return {whole_};
    }
    std::vector<AlignedInterval> wanted = stretches_by_interest(result);
    if (wanted.empty()) {
      wanted.push_back(whole_);
    }
    std::vector<AlignedInterval> chosen;
    std::size_t bytes = 0;
    for (AlignedInterval stretch : wanted) {
      if (std::ranges::any_of(chosen, [&](AlignedInterval other) {
            return other.start <= stretch.start && stretch.end <= other.end;
          })) {
        continue;
      }
      // At least a few ranks must fit, even if only with the start of the stretch.
      const std::size_t most = bytes_left_ * std::max<std::size_t>(1, ranks.size() / 4) / 2;
      while (bytes_for(stretch) > most && stretch.length() > 1) {
        stretch.end = stretch.start + stretch.length() / 2;
      }
      bytes += bytes_for(stretch);
      if (bytes > bytes_left_ / 4 * 3 && chosen.size() >= kFewestIterations) {
        break;
      }
      chosen.push_back(stretch);
    }
    return analysis::united(std::move(chosen));
  }

  /// Every row's activity, as fine as fits in `bytes`.
  void add_strips(AlignedInterval stretch, std::size_t bytes) {
    const std::size_t rows = timeline_.overlay().rows().size();
    for (Nanos resolution_ns = 0; resolution_ns <= 4 * stretch.length();
         resolution_ns = std::max(4 * resolution_ns, kMicrosecond)) {
      std::string cells;
      for (analysis::RowIndex row = 0; row < rows && cells.size() <= bytes; ++row) {
        analysed_.activity().append_strip(row, stretch.start - whole_.start,
                                          stretch.end - whole_.start, resolution_ns, cells);
      }
      if (cells.size() <= bytes) {
        append(strips_, stretch, resolution_ns, fmt::format(R"("data":"{}")", packed(cells)));
        return;
      }
    }
  }

  /// A rank's tile carries the ranks of each operation that no earlier tile has.
  bool add_tile(std::size_t group, AlignedInterval stretch, Nanos resolution_ns) {
    std::vector<std::uint32_t> numbers;
    const std::string tile = tile_json(timeline_, group, stretch, resolution_ns, &numbers);
    std::string operations;
    for (const std::uint32_t number : numbers) {
      if (operations_.insert(number).second) {
        operations += fmt::format(R"({}"{}":{})", operations.empty() ? "" : ",", number,
                                  operation_json(timeline_, number));
      }
    }
    return append(tiles_, stretch, resolution_ns,
                  fmt::format(R"("group":{},"data":"{}","operations":"{}")", group, packed(tile),
                              operations.empty() ? "" : packed("{" + operations + "}")));
  }

  bool append(std::string& list, AlignedInterval stretch, Nanos resolution_ns,
              const std::string& fields) {
    const std::string entry = fmt::format("{}\n{{\"start\":{},\"end\":{},\"resolution\":{},{}}}",
                                          list.empty() ? "" : ",", stretch.start - whole_.start,
                                          stretch.end - whole_.start, resolution_ns, fields);
    if (entry.size() > bytes_left_) {
      return false;
    }
    bytes_left_ -= entry.size();
    list += entry;
    return true;
  }

  const AnalysedRun& analysed_;
  const Timeline& timeline_;
  AlignedInterval whole_;
  std::size_t bytes_left_;
  std::string strips_;
  std::string tiles_;
  std::set<std::uint32_t> operations_;
};

std::string embedded_json(const AnalysedRun& analysed, const analysis::Result& result,
                          std::size_t bytes) {
  EmbeddedTimeline first(analysed, bytes);
  const double fitted = first.gather(result, kBytesPerEvent);
  // If many ranks fitted, the events were only larger than thought: keep fewer, of every rank.
  constexpr double kMany = 0.25;
  constexpr double kSpare = 1.2;
  if (fitted == 1 || fitted < kMany) {
    return first.json();
  }
  EmbeddedTimeline second(analysed, bytes);
  second.gather(result, kBytesPerEvent * kSpare / fitted);
  return second.json();
}

/// Both sides of the comparisons that the overview offers, as far as they fit in `bytes`.
std::string embedded_flames(const Timeline& timeline, const analysis::Result& result,
                            std::size_t bytes) {
  std::set<FlamePart> parts;
  std::string list;
  const auto add = [&](const FlamePart& part) {
    if (!parts.insert(part).second) {
      return;
    }
    const std::string entry =
        fmt::format(R"({}{{"ranks":"{}","steps":"{}","data":"{}"}})", list.empty() ? "" : ",",
                    part.ranks, part.steps, packed(flame_json(timeline, part)));
    list += list.size() + entry.size() <= bytes ? entry : "";
  };
  for (const FlameComparison& comparison : flame_comparisons(result)) {
    try {
      add(comparison.subject);
      add(comparison.baseline.value_or(comparison.subject));
    } catch (const UsageError&) {
      continue;  // A filter has left out its steps. The page says that the file lacks it.
    }
  }
  return list;
}

std::string findings_as_text(const analysis::Result& result) {
  constexpr std::size_t kMostBytes = 20'000;
  std::string text;
  for (const analysis::Finding& finding : result.findings) {
    text += fmt::format("{} {}\n\n", finding.message, finding.advice);
  }
  return text.substr(0, kMostBytes);
}

}  // namespace

void write_html(const Run& run, const std::filesystem::path& input,
                const analysis::Options& options, std::ostream& out) {
  analysis::Result result;
  const std::shared_ptr<const Run> borrowed(&run, [](const Run* /*kept by the caller*/) {});
  const auto analysed = AnalysedRun::analyse(borrowed, options, &result);
  const std::string summary = findings_as_text(result);
  const std::string overview = base64(analysed->overview());

  const bool is_small = run.event_count() <= kSmallRunEvents && result.rows.size() <= kSmallRunRows;
  const std::size_t limit = is_small ? kSmallFileBytes : kLargeFileBytes;
  const std::string flames = embedded_flames(analysed->timeline(), result, limit / 8);
  const std::size_t taken =
      render_page({run.name, input}, summary, overview).size() + flames.size();
  const std::string timeline = embedded_json(*analysed, result, limit - std::min(taken, limit));
  out << render_page(
      {run.name, input}, summary,
      fmt::format(R"({{"overview":"{}","flames":[{}],{}}})", overview, flames, timeline));
}

}  // namespace dprof::report
