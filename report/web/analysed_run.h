// A run with everything that the page asks about it. Working that out takes as long as a report, so
// it is kept in the user's cache folder, and a run that was viewed before opens at once.
#pragma once

#include <memory>
#include <mutex>

#include "report/web/activity.h"
#include "report/web/search_index.h"

namespace dprof::report {

/// Thread-safe.
class AnalysedRun {
 public:
  /// Analyses the run. Gives `result` the analysis's own, if it is not null.
  static std::shared_ptr<const AnalysedRun> analyse(std::shared_ptr<const Run> run,
                                                    const analysis::Options& options,
                                                    analysis::Result* result = nullptr);

  /// The same through the cache. `settings` is any text that differs whenever `options` do.
  /// Calls `on_miss` before it starts an analysis.
  static std::shared_ptr<const AnalysedRun> open(std::shared_ptr<const Run> run,
                                                 const analysis::Options& options,
                                                 std::string_view settings,
                                                 const std::function<void()>& on_miss);

  /// `cache_entry` is where the search index is kept; "" for nowhere.
  AnalysedRun(std::shared_ptr<const Run> run, const analysis::Options& options,
              const RecordFolder& folder, std::filesystem::path cache_entry = {});

  const Run& run() const { return *run_; }
  const Timeline& timeline() const { return timeline_; }
  const ActivityIndex& activity() const { return activity_; }
  /// The overview's JSON, gzipped.
  std::string_view overview() const;
  /// The first call reads the whole run, unless the cache has the index. The overview does not
  /// need it, and so does not wait for it.
  const SearchIndex& search_index() const;

 private:
  std::shared_ptr<const Run> run_;
  Timeline timeline_;
  ActivityIndex activity_;
  MappedFile overview_;
  std::filesystem::path cache_entry_;
  mutable std::mutex search_mutex_;
  mutable std::optional<SearchIndex> search_index_;
};

}  // namespace dprof::report
