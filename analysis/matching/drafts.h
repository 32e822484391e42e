// Operations while they are being matched. A matcher puts entries into one operation by giving them
// the same draft in Entry::operation.
#pragma once

#include <vector>

#include "analysis/job.h"

namespace dprof::analysis {

struct Draft {
  std::int32_t expected_members = 0;
  bool guessed = false;
};

class Drafts {
 public:
  std::uint32_t add(Draft draft) {
    drafts_.push_back(draft);
    return static_cast<std::uint32_t>(drafts_.size() - 1);
  }
  std::size_t size() const { return drafts_.size(); }

  /// Fills the job's operations and members. An entry with no draft becomes an operation of its
  /// own, and a draft with no entry becomes none.
  void settle(Job& job);

 private:
  std::vector<Draft> drafts_;
};

/// Matches the entries that have sequence numbers. That needs no clock.
void match_by_sequence(Job& job, Drafts& drafts);

}  // namespace dprof::analysis
