#include "report/json_history.h"

#include "trace/optional_json.h"

namespace dprof::report {

nlohmann::ordered_json change_json(const analysis::PaceChange& change) {
  std::vector<int> ranks(change.ranks.size());
  std::ranges::transform(change.ranks, ranks.begin(), &Rank::value);
  return {{"iteration", change.iteration},
          {"before_ns", change.before_ns},
          {"after_ns", change.after_ns},
          {"cause", change.cause.empty() ? std::nullopt : std::optional(change.cause)},
          {"ranks", ranks},
          {"message", change.message}};
}

nlohmann::ordered_json history_json(const analysis::HistoryUse& use) {
  return {{"first_iteration", use.first_iteration},
          {"first_read_iteration", use.first_read},
          {"kept_iterations", use.kept_iterations},
          {"unread_events", use.unread_events}};
}

}  // namespace dprof::report
