#include "trace/import/ranks.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "trace/errors.h"
#include "trace/import/json_scanner.h"

namespace dprof::import {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRankRemedy =
    "give each its rank with --assign-ranks FILE=RANK, or number them all by name with "
    "--assign-ranks order";
/// More file names than this would bury the remedy.
constexpr std::size_t kMostFilesNamed = 8;

std::string list_files(const std::vector<fs::path>& files) {
  std::string list;
  for (std::size_t i = 0; i < std::min(files.size(), kMostFilesNamed); ++i) {
    list += (i == 0 ? "" : ", ") + files[i].string();
  }
  if (files.size() > kMostFilesNamed) {
    list += fmt::format(" and {} more", files.size() - kMostFilesNamed);
  }
  return list;
}

std::vector<Recording*> rank_processes(FileRecordings& file) {
  std::vector<Recording*> processes;
  for (Recording& recording : file.recordings) {
    if (recording.role == ProcessRole::kRank) {
      processes.push_back(&recording);
    }
  }
  return processes;
}

bool lacks_ranks(FileRecordings& file) {
  const auto processes = rank_processes(file);
  return std::any_of(processes.begin(), processes.end(),
                     [](const Recording* process) { return !process->rank; });
}

/// Returns the next free rank.
int number_from(FileRecordings& file, int rank) {
  for (Recording* process : rank_processes(file)) {
    process->rank = rank++;
  }
  return rank;
}

/// The 3 in "rank-3.json" or "trace_rank3.json".
std::optional<int> rank_in_name(const fs::path& file) {
  std::string name = file.filename().string();
  std::transform(name.begin(), name.end(), name.begin(),
                 [](unsigned char letter) { return std::tolower(letter); });
  for (std::size_t at = name.find("rank"); at != name.npos; at = name.find("rank", at + 1)) {
    std::string_view rest = std::string_view(name).substr(at + 4);
    rest.remove_prefix(rest.find_first_of("-_.") == 0 ? 1 : 0);
    if (const auto rank = parse_decimal(rest.substr(0, rest.find_first_not_of("0123456789")))) {
      return as_rank(rank);
    }
  }
  return std::nullopt;
}

/// Leaves the file as it is if there is nothing to go by.
void guess_ranks(FileRecordings& file, bool is_only_file, RunBuilder& builder) {
  const auto processes = rank_processes(file);
  const int count = static_cast<int>(processes.size());
  std::string basis;
  if (const auto named = rank_in_name(file.path); named && count == 1) {
    number_from(file, *named);
    basis = fmt::format("rank {} was taken from its name", *named);
  } else if (is_only_file) {
    number_from(file, 0);
    basis = count == 1 ? "" : "its processes were numbered in the order of their GPUs";
  } else if (const auto launcher_rank = processes[0]->file_rank) {
    number_from(file, as_rank(std::int64_t{*launcher_rank} * count).value_or(0));
    basis = "its processes were numbered by launcher task, then in the order of their GPUs";
  }
  if (!basis.empty()) {
    Batch facts;
    facts.add_quality("guessed_ranks", count,
                      fmt::format("{} states no rank, so {}", file.path.string(), basis));
    builder.add(processes[0]->id, std::move(facts));
  }
}

void check_ranks(std::vector<FileRecordings>& files) {
  std::vector<fs::path> unranked;
  std::map<int, std::vector<fs::path>> claims;
  for (FileRecordings& file : files) {
    if (lacks_ranks(file)) {
      unranked.push_back(file.path);
      continue;
    }
    for (const Recording* process : rank_processes(file)) {
      claims[process->rank.value_or(0)].push_back(file.path);
    }
  }
  if (!unranked.empty()) {
    throw InputError(fmt::format("no rank is stated in {}; {}", list_files(unranked), kRankRemedy));
  }
  for (const auto& [rank, claimants] : claims) {
    if (claimants.size() > 1) {
      throw InputError(
          fmt::format("rank {} is claimed more than once, by {}; pass one recording of each rank, "
                      "{}",
                      rank, list_files(claimants), kRankRemedy));
    }
  }
}

}  // namespace

RankAssignments::RankAssignments(const std::vector<std::string>& values,
                                 const std::vector<fs::path>& files) {
  for (const std::string& value : values) {
    if (value == "order") {
      in_order_ = true;
      continue;
    }
    const std::size_t equals = value.rfind('=');
    const std::string digits = equals == value.npos ? "" : value.substr(equals + 1);
    const auto rank = as_rank(parse_decimal(digits));
    if (!rank || digits.find_first_not_of("0123456789") != digits.npos) {
      throw UsageError(fmt::format("--assign-ranks {}: expected FILE=RANK or order", value));
    }
    const fs::path named = value.substr(0, equals);
    std::vector<fs::path> meant;
    std::copy_if(files.begin(), files.end(), std::back_inserter(meant), [&](const fs::path& file) {
      std::error_code missing;
      return file.filename() == named || fs::equivalent(file, named, missing);
    });
    if (meant.size() != 1) {
      throw UsageError(fmt::format("--assign-ranks {}: {} of the input files is {}; give its path",
                                   value, meant.empty() ? "none" : "more than one",
                                   named.string()));
    }
    first_ranks_[meant[0]] = *rank;
  }
}

std::optional<int> RankAssignments::first_rank_of(const fs::path& file) const {
  const auto found = first_ranks_.find(file);
  return found == first_ranks_.end() ? std::nullopt : std::optional(found->second);
}

void settle_ranks(std::vector<FileRecordings>& files, const RankAssignments& assignments,
                  RunBuilder& builder) {
  int next_rank = 0;
  for (FileRecordings& file : files) {
    if (const auto first = assignments.first_rank_of(file.path)) {
      next_rank = number_from(file, *first);
    } else if (assignments.in_order()) {
      next_rank = number_from(file, next_rank);
    } else if (lacks_ranks(file)) {
      guess_ranks(file, files.size() == 1, builder);
    }
  }
  check_ranks(files);
  for (FileRecordings& file : files) {
    const auto processes = rank_processes(file);
    for (Recording& recording : file.recordings) {
      if (recording.role == ProcessRole::kHelper && processes.size() == 1) {
        recording.rank = processes[0]->rank;
      }
    }
  }
}

void complete_communicators(Run& run) {
  const std::vector<Rank> ranks = run.ranks();
  std::map<CommunicatorId, std::set<Rank>> users;
  bool has_every_rank = !ranks.empty() && ranks.back().value + 1 == std::ssize(ranks);
  for (const Process& process : run.processes) {
    has_every_rank = has_every_rank && process.world_size.value_or(0) <= std::ssize(ranks);
    for (const Communicator& row : process.facts.communicators) {
      users[row.id].insert(process.rank.value_or(Rank{}));
    }
  }
  for (Process& process : run.processes) {
    for (Communicator& row : process.facts.communicators) {
      for (const Member& member : process.facts.members) {
        if (member.communicator == row.id && member.rank == process.rank) {
          row.position = member.position;
        }
      }
      // A capture that began after the communicator was made has only its id. With every rank at
      // hand its users are its members, and frameworks number those in rank order.
      const std::set<Rank>& members = users[row.id];
      if (row.position == kUnknown && has_every_rank && members.size() > 1 &&
          (row.size == kUnknown || row.size == std::ssize(members))) {
        row.size = static_cast<std::int32_t>(members.size());
        row.position = static_cast<std::int32_t>(
            std::distance(members.begin(), members.find(process.rank.value_or(Rank{}))));
        process.facts.add_quality("guessed_group_positions", 1);
        run.quality["guessed_group_positions"] += 1;
      }
    }
  }
}

}  // namespace dprof::import
