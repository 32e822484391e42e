#include "report/web/parallel_views.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "report/web/page.h"

namespace dprof::report {
namespace {

using Json = nlohmann::ordered_json;

// These keep the overview small.
constexpr Nanos kScheduleSteps = 2'000;
constexpr std::size_t kMostScheduledTransfers = 4'000;
constexpr std::size_t kMostMatrixCells = 70'000;

std::optional<int> coordinate_of(const analysis::Dimension& dimension, Rank rank) {
  const auto found = dimension.coordinates.find(rank);
  return found == dimension.coordinates.end() ? std::nullopt : std::optional(found->second);
}

/// A row for each stage. Of a stage's rows it is the one whose other coordinates are most like
/// those of `like`, so that the rows form one pipeline.
std::map<int, analysis::RowIndex> rows_by_stage(const analysis::Result& result,
                                                const analysis::Dimension& pipeline, Rank like) {
  const auto differences = [&](analysis::RowIndex row) {
    return std::ranges::count_if(result.parallelism.layout, [&](const analysis::Dimension& other) {
      return coordinate_of(other, result.rows[row].rank) != coordinate_of(other, like);
    });
  };
  std::map<int, analysis::RowIndex> rows;
  for (analysis::RowIndex row = 0; row < result.rows.size(); ++row) {
    if (const std::optional<int> stage = coordinate_of(pipeline, result.rows[row].rank)) {
      analysis::RowIndex& best = rows.try_emplace(*stage, row).first->second;
      best = differences(row) < differences(best) ? row : best;
    }
  }
  return rows;
}

Rank rank_of_most_interest(const analysis::Result& result) {
  for (const analysis::Finding& finding : result.findings) {
    if (finding.ranks.size() == 1) {
      return finding.ranks.front();
    }
  }
  return result.rows.front().rank;
}

const SpanRecord* typical_step(const Overlay& overlay, Nanos step_ns) {
  const SpanRecord* best = nullptr;
  for (const SpanRecord& step : overlay.iterations(AlignedInterval::everything())) {
    if (step.iteration_class == analysis::IterationClass::kSteady &&
        (best == nullptr || std::abs(step.interval.length() - step_ns) <
                                std::abs(best->interval.length() - step_ns))) {
      best = &step;
    }
  }
  return best;
}

/// The sends among `rows` that arrive within `within`.
Json transfers_json(const Overlay& overlay, const std::set<analysis::RowIndex>& rows,
                    AlignedInterval within) {
  const AlignedTime origin = overlay.extent().start;
  Json transfers = Json::array();
  for (const analysis::RowIndex row : rows) {
    for (const MemberRecord* receive : overlay.members(row, within)) {
      const OperationRecord& operation = overlay.operations()[receive->operation];
      const MemberRecord& send = overlay.members_of(operation).front();
      const AlignedTime sent = std::max(send.interval.start, receive->interval.start);
      const AlignedTime arrived = std::min(send.interval.end, receive->interval.end);
      if (overlay.function_of(*receive) == Function::kRecv && send.row != row &&
          rows.contains(send.row) && touches({sent, sent}, within)) {
        transfers.push_back({{"from_row", analysis::RowIndex{send.row}},
                             {"to_row", row},
                             {"start", sent - origin},
                             {"end", std::max(sent, arrived) - origin},
                             {"bytes", operation.bytes >= 0 ? Json(operation.bytes) : Json()},
                             {"operation", receive->operation}});
      }
    }
  }
  return transfers.size() <= kMostScheduledTransfers ? transfers : Json::array();
}

struct GroupTraffic {
  std::string communicator;
  std::vector<const analysis::PairBytes*> pairs;
  std::map<Rank, std::size_t> places;
  std::int64_t bytes = 0;
};

Json matrix_json(GroupTraffic& group) {
  std::vector<int> ranks;
  for (auto& [rank, place] : group.places) {
    place = ranks.size();
    ranks.push_back(rank.value);
  }
  // A sender that left no trace has no pairs, which is not the same as sending nothing.
  std::vector<Json::array_t> bytes(ranks.size(), Json::array_t(ranks.size()));
  for (const analysis::PairBytes* pair : group.pairs) {
    bytes[group.places[pair->sender]][group.places[pair->receiver]] = pair->bytes;
  }
  return {{"communicator", group.communicator}, {"ranks", ranks}, {"bytes", bytes}};
}

}  // namespace

Json schedule_json(const analysis::Result& result, const Overlay& overlay,
                   const ActivityIndex& activity) {
  const auto& layout = result.parallelism.layout;
  const auto pipeline =
      std::ranges::find(layout, analysis::GroupRole::kPipeline, &analysis::Dimension::role);
  const SpanRecord* step = result.steady ? typical_step(overlay, result.steady->step_ns) : nullptr;
  if (pipeline == layout.end() || step == nullptr) {
    return nullptr;
  }
  Json stages = Json::array();
  std::set<analysis::RowIndex> rows;
  const Nanos from_ns = step->interval.start - overlay.extent().start;
  const Nanos to_ns = step->interval.end - overlay.extent().start;
  std::string strips;
  for (const auto& [stage, row] : rows_by_stage(result, *pipeline, rank_of_most_interest(result))) {
    stages.push_back({{"stage", stage}, {"row", row}});
    rows.insert(row);
    activity.append_strip(row, from_ns, to_ns, (to_ns - from_ns) / kScheduleSteps, strips);
  }
  return {{"iteration", step->iteration},
          {"start", from_ns},
          {"end", to_ns},
          {"stages", stages},
          {"strips", base64(strips)},
          {"transfers", transfers_json(overlay, rows, step->interval)}};
}

Json all_to_all_json(const analysis::Parallelism& parallelism, std::size_t& left_out) {
  std::map<std::string, GroupTraffic> by_name;
  for (const analysis::PairBytes& pair : parallelism.all_to_all) {
    GroupTraffic& group = by_name[pair.communicator];
    group.communicator = pair.communicator;
    group.pairs.push_back(&pair);
    group.places.try_emplace(pair.sender);
    group.places.try_emplace(pair.receiver);
    group.bytes += pair.bytes;
  }
  std::vector<GroupTraffic*> groups;
  groups.reserve(by_name.size());
  for (auto& [name, group] : by_name) {
    groups.push_back(&group);
  }
  std::ranges::stable_sort(groups, std::greater(), &GroupTraffic::bytes);
  Json matrices = Json::array();
  std::size_t cells_left = kMostMatrixCells;
  for (GroupTraffic* group : groups) {
    if (const std::size_t cells = group->places.size() * group->places.size();
        cells <= cells_left) {
      cells_left -= cells;
      matrices.push_back(matrix_json(*group));
    }
  }
  left_out = groups.size() - matrices.size();
  return matrices;
}

}  // namespace dprof::report
