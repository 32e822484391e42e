#include "analysis/history/history.h"

#include <algorithm>

#include "analysis/history/finding_sums.h"

namespace dprof::analysis {
namespace {

// These bound the index, which is written anew for each part.
constexpr std::size_t kMostParts = 64;
constexpr std::size_t kPartsNeverMerged = 8;
constexpr std::size_t kMostFindingsInPart = 12;
constexpr std::size_t kMostRunsOfIterations = 128;

/// Under half a second of a core.
constexpr double kUsualPartWork = 2e6;
/// Blame needs several steps, so a job with large ones gets larger parts.
constexpr double kIterationsInPart = 16;
constexpr double kLargestPartWork = 16e6;

void bound(HistoryPart& part) {
  std::ranges::stable_sort(part.findings, {}, [](const FindingSum& sum) {
    return std::pair(sum.wording.gain_ns.has_value(), -sum.gain_ns);
  });
  part.findings.resize(std::min(part.findings.size(), kMostFindingsInPart));
  for (FindingSum& sum : part.findings) {
    if (sum.iterations.size() > kMostRunsOfIterations) {
      sum.iterations.erase(sum.iterations.begin() + kMostRunsOfIterations - 1,
                           sum.iterations.end() - 1);
    }
  }
}

/// "events-WRITER" of "events-WRITER-00000012.seg", after which names ascend.
std::string writer_of(const std::string& segment_name) {
  return segment_name.substr(0, segment_name.rfind('-'));
}

}  // namespace

void CoveredSegments::add(const std::filesystem::path& segment) {
  const std::string name = segment.filename();
  std::string& newest = newest_by_writer[writer_of(name)];
  newest = std::max(newest, name);
}

bool CoveredSegments::contains(const std::filesystem::path& segment) const {
  const std::string name = segment.filename();
  const auto newest = newest_by_writer.find(writer_of(name));
  return newest != newest_by_writer.end() && name <= newest->second;
}

void History::add(HistoryPart part) {
  bound(parts.emplace_back(std::move(part)));
  if (parts.size() <= kMostParts) {
    return;
  }
  auto least = parts.begin();
  for (auto each = parts.begin(); each + 1 < parts.end() - kPartsNeverMerged; ++each) {
    if (each[0].work() + each[1].work() < least[0].work() + least[1].work()) {
      least = each;
    }
  }
  append(least[0], least[1]);
  bound(least[0]);
  parts.erase(least + 1);
}

double History::work_of_next_part() const {
  if (parts.empty()) {
    return kUsualPartWork;
  }
  const HistoryPart& last = parts.back();
  const double of_iteration =
      next.iteration == 0
          ? 0
          : last.work() / std::max(1.0, static_cast<double>(last.iterations.length()));
  return std::clamp(kIterationsInPart * of_iteration, kUsualPartWork, kLargestPartWork);
}

}  // namespace dprof::analysis
