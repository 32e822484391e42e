// What each group is for: as its framework's name for it says, or else as its operations suggest.
#pragma once

#include <optional>
#include <string_view>

#include "analysis/match/roles.h"

namespace dprof::analysis {

/// From a name such as "mesh_dp_shard" or "TENSOR_MODEL_PARALLEL_GROUP".
std::optional<GroupRole> role_named(std::string_view name);

/// Gives a role to each group that has none, if its calls show one in this window's iterations.
void infer_group_roles(Job& job, const Roles& roles);

}  // namespace dprof::analysis
