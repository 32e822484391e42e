// How a job is divided among its ranks: its groups, what each is for, and each rank's place.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/types.h"

namespace dprof::analysis {

/// In the order in which a layout names them, which is outermost first.
enum class GroupRole : std::uint8_t { kPipeline, kData, kContext, kExpert, kTensor };

constexpr std::string_view name_of(GroupRole role) {
  constexpr std::array<std::string_view, 5> kNames{"pipeline", "data", "context", "expert",
                                                   "tensor"};
  return kNames.at(static_cast<std::size_t>(role));
}

struct GroupSummary {
  std::string communicator;  ///< As in OperationSummary. No other group has it.
  std::string name;          ///< The framework's, or "".
  std::optional<GroupRole> role;
  bool role_is_inferred = false;  ///< From its operations, since its name says nothing.
  std::vector<Rank> ranks;        ///< By position.
};

/// One kind of parallelism, such as "data 4".
struct Dimension {
  GroupRole role = GroupRole::kData;
  int size = 0;
  bool is_inferred = false;
  /// Its groups lie within those of other dimensions, as experts do within data-parallel ranks.
  bool is_nested = false;
  std::map<Rank, int> coordinates;
};

/// What one rank sent to another in all of a group's uneven all-to-alls.
struct PairBytes {
  std::string communicator;
  Rank sender;
  Rank receiver;
  std::int64_t bytes = 0;
};

struct Parallelism {
  std::vector<GroupSummary> groups;
  std::vector<Dimension> layout;
  std::optional<int> microbatches;  ///< In a step of the pipeline.
  std::vector<PairBytes> all_to_all;
  /// Kernels that count as communication because they were seen to wait for each other.
  std::vector<std::string> inferred_kernels;
};

}  // namespace dprof::analysis
