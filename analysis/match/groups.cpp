#include "analysis/match/groups.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/match/group_roles.h"
#include "trace/names.h"

namespace dprof::analysis {
namespace {

/// No job is larger, and a damaged file must not make us list billions of missing ranks.
constexpr int kLargestWorld = 1 << 20;

/// An importer calls PyTorch's groups "mesh_tp (3)", or "group 3" if they have no description.
std::string given_name_in(const std::string& name) {
  const bool is_placeholder = name.starts_with("group ") || name == "unnamed group";
  return is_placeholder ? "" : name.substr(0, name.ends_with(')') ? name.rfind(" (") : name.size());
}

void add_facts(const Process& process, std::map<CommunicatorId, Group>& groups) {
  for (const Communicator& communicator : process.facts.communicators) {
    Group& group = groups[communicator.id];
    group.size = std::max(group.size, communicator.size);
    if (group.name.empty()) {
      group.name = process.facts.strings[communicator.name];
      group.given_name = given_name_in(group.name);
      group.role = role_named(group.given_name);
    }
    if (process.rank && communicator.position != kUnknown) {
      group.ranks[communicator.position] = *process.rank;
    }
  }
  Group* group = nullptr;
  CommunicatorId current;
  for (const Member& member : process.facts.members) {
    if (group == nullptr || member.communicator != current) {
      current = member.communicator;
      group = &groups[current];
    }
    if (std::ssize(group->ranks) != group->size) {
      group->ranks.try_emplace(member.position, member.rank);
    }
  }
}

}  // namespace

std::string short_id(CommunicatorId id) {
  return fmt::format("{:08x}", static_cast<std::uint32_t>(id.value ^ (id.value >> 32)));
}

int world_size_of(const Run& run) {
  int size = 0;
  for (const Process& process : run.processes) {
    size = std::max(size, process.world_size.value_or(0));
  }
  if (const std::vector<Rank> ranks = run.ranks(); size == 0 && ranks.size() > 1) {
    size = std::min(ranks.back().value, kLargestWorld) + 1;
  }
  return std::min(size, kLargestWorld);
}

std::map<CommunicatorId, Group> gather_groups(const Run& run,
                                              const std::vector<RankSummary>& ranks) {
  std::map<CommunicatorId, Group> groups;
  for (const Process& process : run.processes) {
    add_facts(process, groups);
  }
  std::map<CommunicatorId, std::pair<Library, std::int32_t>> users;
  std::int32_t rows = 0;
  for (const RankSummary& rank : ranks) {
    std::set<CommunicatorId> used;
    for (const Signature& signature : rank.signatures) {
      if (used.insert(signature.communicator).second) {
        auto& [library, count] = users[signature.communicator];
        library = signature.library;
        ++count;
      }
    }
    rows += static_cast<std::int32_t>(rank.rows.size());
  }
  for (const auto& [id, use] : users) {
    Group& group = groups[id];
    if (group.size == kUnknown) {
      // A lone trace of a group of unknown size is not all of that group.
      group.size = std::max({use.second, static_cast<std::int32_t>(group.ranks.size()), 2});
    }
    if (group.name.empty()) {
      group.name = fmt::format("{} {}", to_string(use.first), short_id(id));
    }
  }
  groups[{}] = {.name = "unknown", .size = std::max({world_size_of(run), rows, 2})};

  std::map<std::string, int> bearers;
  for (const auto& [id, group] : groups) {
    ++bearers[group.name];
  }
  for (auto& [id, group] : groups) {
    if (group.name.empty() || bearers[group.name] > 1) {
      group.name += (group.name.empty() ? "" : " ") + short_id(id);
    }
  }
  return groups;
}

}  // namespace dprof::analysis
