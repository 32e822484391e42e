#include "analysis/tables/layout_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/match/microbatches.h"
#include "analysis/model/disjoint_sets.h"
#include "analysis/model/wording.h"
#include "trace/names.h"
#include "trace/units.h"

namespace dprof::analysis {
namespace {

std::vector<Rank> members_of_group(const Group& group) {
  std::vector<Rank> ranks;
  ranks.reserve(group.ranks.size());
  for (const auto& [position, rank] : group.ranks) {
    ranks.push_back(rank);
  }
  return ranks;
}

/// The sets of ranks that the groups join. Hybrid sharding has two data-parallel groups on each
/// rank, which make one dimension.
std::vector<std::vector<Rank>> joined_by(const std::vector<const Group*>& groups) {
  std::map<Rank, std::size_t> places;
  for (const Group* group : groups) {
    for (const auto& [position, rank] : group->ranks) {
      places.try_emplace(rank, places.size());
    }
  }
  DisjointSets sets(places.size());
  for (const Group* group : groups) {
    for (const auto& [position, rank] : group->ranks) {
      sets.join(places[rank], places[group->ranks.begin()->second]);
    }
  }
  std::vector<std::vector<Rank>> joined(places.size());
  for (const auto& [rank, place] : places) {
    joined[sets.find(place)].push_back(rank);
  }
  std::erase_if(joined, [](const std::vector<Rank>& ranks) { return ranks.empty(); });
  return joined;
}

/// Whether the other dimensions already tell all of its ranks apart.
bool adds_nothing(const Dimension& dimension, const std::vector<Dimension>& layout) {
  std::set<std::vector<int>> places;
  for (const auto& [rank, own] : dimension.coordinates) {
    std::vector<int> place;
    for (const Dimension& other : layout) {
      if (const auto found = other.coordinates.find(rank);
          &other != &dimension && !other.is_nested && found != other.coordinates.end()) {
        place.push_back(found->second);
      }
    }
    places.insert(std::move(place));
  }
  return places.size() == dimension.coordinates.size() && places.size() > 1;
}

}  // namespace

void LayoutTable::add(const Job& job, const Roles& roles) {
  std::set<CommunicatorId> used;
  for (const RankSummary& rank : job.ranks) {
    for (const Signature& signature : rank.signatures) {
      used.insert(signature.communicator);
    }
  }
  used.erase(CommunicatorId{});
  for (const CommunicatorId id : used) {
    const Group& group = job.groups.at(id);
    const auto [known, is_new] = groups_.try_emplace(id, Judged{group, job.iteration_count});
    if (group.role &&
        (!known->second.group.role || job.iteration_count > known->second.iterations)) {
      known->second = {group, job.iteration_count};
    }
  }
  if (job.iteration_count > most_iterations_) {
    most_iterations_ = job.iteration_count;
    microbatches_ = count_microbatches(job, roles);
    stages_.clear();
    for (std::size_t stage = 0; roles.are_stages && stage < roles.all.size(); ++stage) {
      stages_.push_back(rank_numbers(job, roles.all[stage]));
    }
  }
}

/// Null unless the groups with this role divide their ranks evenly.
std::optional<Dimension> LayoutTable::dimension_of(GroupRole role) const {
  Dimension dimension{.role = role, .is_inferred = true};
  std::vector<const Group*> groups;
  for (const auto& [id, judged] : groups_) {
    if (judged.group.role == role && judged.group.size > 1) {
      groups.push_back(&judged.group);
      dimension.is_inferred = dimension.is_inferred && judged.group.role_is_inferred;
    }
  }
  if (role == GroupRole::kPipeline && !stages_.empty()) {
    dimension.size = static_cast<int>(stages_.size());
    for (int stage = 0; stage < dimension.size; ++stage) {
      for (const Rank rank : stages_[stage]) {
        dimension.coordinates[rank] = stage;
      }
    }
    return dimension;
  }
  if (std::ranges::any_of(
          groups, [](const Group* group) { return std::ssize(group->ranks) != group->size; })) {
    // Members are missing, so only the size is known.
    dimension.size = std::ranges::max(groups, {}, &Group::size)->size;
    return dimension;
  }
  for (const std::vector<Rank>& ranks : joined_by(groups)) {
    if (dimension.size != 0 && dimension.size != std::ssize(ranks)) {
      return std::nullopt;
    }
    dimension.size = static_cast<int>(ranks.size());
    for (int place = 0; place < dimension.size; ++place) {
      dimension.coordinates[ranks[place]] = place;
    }
  }
  return dimension.size > 1 ? std::optional(dimension) : std::nullopt;
}

void LayoutTable::finish(const std::vector<std::string>& inferred_kernels, Result& result) const {
  using enum GroupRole;
  Parallelism& parallelism = result.parallelism;
  parallelism.inferred_kernels = inferred_kernels;
  for (const std::string& kernel : inferred_kernels) {
    result.quality.warnings.push_back(
        fmt::format("`{}` was inferred to be communication: it ends together on several ranks, "
                    "whenever it began",
                    printable(short_kernel_name(kernel))));
  }
  for (const auto& [id, judged] : groups_) {
    const Group& group = judged.group;
    parallelism.groups.push_back({group.name, group.given_name, group.role, group.role_is_inferred,
                                  members_of_group(group)});
  }
  std::ranges::sort(parallelism.groups, {}, [](const GroupSummary& group) {
    return std::tuple(!group.role, group.role, group.name, group.ranks, group.communicator);
  });
  std::vector<Dimension>& layout = parallelism.layout;
  for (const GroupRole role : {kPipeline, kData, kContext, kExpert, kTensor}) {
    if (std::optional<Dimension> dimension = dimension_of(role)) {
      layout.push_back(std::move(*dimension));
    }
  }
  // Gradients are reduced across the ranks of these two as well.
  for (const GroupRole role : {kExpert, kContext}) {
    if (const auto own = std::ranges::find(layout, role, &Dimension::role); own != layout.end()) {
      own->is_nested = adds_nothing(*own, layout);
    }
  }
  parallelism.microbatches = microbatches_;
}

}  // namespace dprof::analysis
