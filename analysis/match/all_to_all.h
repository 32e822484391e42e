// All-to-alls: the sends and receives that make up one, and the bytes that it moves.
#pragma once

#include <optional>
#include <vector>

#include "analysis/model/job.h"

namespace dprof::analysis {

/// NCCL is usually given an all-to-all as a group of sends and receives. This replaces them by one
/// call on each member, once they have been matched by their numbers.
void fold_all_to_alls(Job& job);

/// The bytes of an all-to-all for each of its participants, with those that it keeps.
struct Exchanged {
  std::vector<double> sent;
  std::vector<double> received;
  std::vector<double> kept;

  /// The most that the participant moves over its link in one direction.
  double on_link(std::size_t participant) const {
    return std::max(sent[participant], received[participant]) - kept[participant];
  }
  double on_busiest_link() const;
};

/// Whether it is an all-to-all of an expert group that gives the bytes for each member.
bool moves_tokens(const Job& job, const Collective& collective);

/// Null unless it is matched, and every member's split is known.
std::optional<Exchanged> bytes_exchanged(const Job& job, const Collective& collective);

}  // namespace dprof::analysis
