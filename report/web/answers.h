// What the page asks its server, and the answers. `page/types.js` describes the JSON. A parameter
// that is missing or wrong throws UsageError.
#pragma once

#include <map>

#include "report/web/analysed_run.h"

namespace dprof::report {

/// One request's parameters and the analysis that it is answered from.
class Question {
 public:
  using Parameters = std::map<std::string, std::string>;

  Question(Parameters parameters, const AnalysedRun& analysed)
      : parameters_(std::move(parameters)), analysed_(analysed) {}

  const AnalysedRun& analysed() const { return analysed_; }
  const Timeline& timeline() const { return analysed_.timeline(); }

  bool has(const char* name) const { return parameters_.contains(name); }
  std::string text(const char* name) const { return has(name) ? parameters_.at(name) : ""; }
  /// A number below `count`.
  std::size_t index(const char* name, std::size_t count) const;
  /// A list such as "0-3,7".
  NumberSet numbers(const char* name) const { return NumberSet::parse(text(name), name); }
  /// Nanoseconds since the run's start.
  Nanos time_ns(const char* name) const;
  /// Between `from` and `to`.
  AlignedInterval stretch() const;
  Nanos resolution_ns() const;

 private:
  Parameters parameters_;
  const AnalysedRun& analysed_;
};

/// The strips of `rows`, as `activity.h` describes them.
std::string answer_activity(const Question& question);
/// The tile of `group`; null if it has too many events.
std::string answer_tile(const Question& question);
/// The ranks of the operation with this `number`.
std::string answer_operation(const Question& question);
/// The time of the iteration with this `number`, or null.
std::string answer_iteration(const Question& question);
/// The flame graph of `ranks` in `steps`.
std::string answer_flame(const Question& question);
/// The launch, or the GPU work, of the slice of `group` on `track` between `start` and `end`.
std::string answer_linked(const Question& question);
/// The match of `text` or `kernel` that follows the cursor (`from`, `group`, `tie`) in `direction`,
/// with its number. The first follows the last.
std::string answer_match(const Question& question);
/// Some match beyond the cursor, or null, from a second's reading. It does not wait for the index.
std::string answer_scan(const Question& question);
/// The match of `text` in `groups` that starts next after `from`, or last before it; or null.
std::string answer_search(const Question& question);

}  // namespace dprof::report
