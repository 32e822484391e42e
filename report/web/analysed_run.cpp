#include "report/web/analysed_run.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "report/web/overview.h"
#include "report/web/page.h"
#include "trace/errors.h"

namespace dprof::report {
namespace {

namespace fs = std::filesystem;

/// Home folders on clusters are small, and an entry takes some eight bytes an event.
constexpr std::size_t kMostCachedRuns = 8;
constexpr std::uintmax_t kMostCachedBytes = std::uintmax_t{2} << 30;

analysis::Result write_analysis(const Run& run, analysis::Options options,
                                const RecordFolder& folder) {
  // The iterations are visited twice, and past this each visit reads the run again.
  options.most_iteration_bytes = std::size_t{512} << 20;
  analysis::Analysis analysis = write_overlay(run, options, folder);
  const Timeline timeline(run, Overlay(folder), options);
  write_activity(timeline, folder);
  write_records(
      folder.file("overview"),
      gzip(overview_json(run, analysis, timeline, ActivityIndex(folder), options), Effort::kSmall));
  return std::move(analysis.result);
}

/// "" if the user has none.
fs::path cache_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  if (cache != nullptr && *cache == '/') {
    return fs::path(cache) / "dprof" / "views";
  }
  return home != nullptr && *home == '/' ? fs::path(home) / ".cache/dprof/views" : fs::path();
}

/// Changes with the run's contents, with the settings, and with the program, whose records these
/// are.
std::string cache_key(const Run& run, std::string_view settings) {
  std::error_code unknown;
  std::string text =
      fmt::format("{} {} {}", settings, run.name,
                  fs::last_write_time("/proc/self/exe", unknown).time_since_epoch().count());
  for (const Process& process : run.processes) {
    text += fmt::format("\n{} {} {} {}", process.id.value, process.ending.has_value(),
                        process.facts.probes.size(), process.facts.summaries.size());
    for (const auto& block : process.blocks) {
      text += fmt::format(" {}:{}:{}", block->first().ns, block->last().ns, block->events());
    }
  }
  for (const auto& [counter, count] : run.quality) {
    text += fmt::format("\n{} {}", counter, count);
  }
  return fmt::format("{:016x}", string_id(text).value);
}

/// Keeps the entries that were used last. One that is in use stays readable through its mappings.
void trim_cache(const fs::path& folder) {
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    entries.emplace_back(entry.last_write_time(), entry.path());
  }
  std::sort(entries.rbegin(), entries.rend());
  std::uintmax_t bytes = 0;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    for (const fs::directory_entry& file : fs::recursive_directory_iterator(entries[i].second)) {
      bytes += file.is_regular_file() ? file.file_size() : 0;
    }
    if (i >= kMostCachedRuns || (i > 0 && bytes > kMostCachedBytes)) {
      fs::remove_all(entries[i].second);
    }
  }
}

/// Copies files into the cache. A cache that is full or read-only only makes dprof slower.
void keep(const RecordFolder& files, const fs::path& entry) {
  const fs::path staging = fmt::format("{}.{}", entry.string(), ::getpid());
  try {
    fs::create_directories(staging);
    fs::permissions(staging, fs::perms::owner_all);
    files.copy_to(staging);
    fs::remove_all(entry);
    fs::rename(staging, entry);
    trim_cache(cache_folder());
  } catch (const fs::filesystem_error&) {
    std::error_code ignored;
    fs::remove_all(staging, ignored);
  }
}

/// Null if the entry is absent or incomplete.
std::shared_ptr<const AnalysedRun> load(const std::shared_ptr<const Run>& run,
                                        const analysis::Options& options, const fs::path& entry) {
  try {
    auto analysed = std::make_shared<const AnalysedRun>(run, options, RecordFolder(entry), entry);
    std::error_code read_only;
    fs::last_write_time(entry, fs::file_time_type::clock::now(), read_only);
    return analysed;
  } catch (const InputError&) {
    return nullptr;
  }
}

}  // namespace

std::shared_ptr<const AnalysedRun> AnalysedRun::analyse(std::shared_ptr<const Run> run,
                                                        const analysis::Options& options,
                                                        analysis::Result* result) {
  const RecordFolder scratch;
  analysis::Result own = write_analysis(*run, options, scratch);
  if (result != nullptr) {
    *result = std::move(own);
  }
  return std::make_shared<const AnalysedRun>(std::move(run), options, scratch);
}

std::shared_ptr<const AnalysedRun> AnalysedRun::open(std::shared_ptr<const Run> run,
                                                     const analysis::Options& options,
                                                     std::string_view settings,
                                                     const std::function<void()>& on_miss) {
  const fs::path folder = cache_folder();
  const fs::path entry = folder / cache_key(*run, settings);
  if (auto cached = folder.empty() ? nullptr : load(run, options, entry)) {
    return cached;
  }
  on_miss();
  const RecordFolder scratch;
  write_analysis(*run, options, scratch);
  if (!folder.empty()) {
    keep(scratch, entry);
  }
  return std::make_shared<const AnalysedRun>(std::move(run), options, scratch,
                                             folder.empty() ? fs::path() : entry);
}

AnalysedRun::AnalysedRun(std::shared_ptr<const Run> run, const analysis::Options& options,
                         const RecordFolder& folder, fs::path cache_entry)
    : run_(std::move(run)),
      timeline_(*run_, Overlay(folder), options),
      activity_(folder),
      overview_(folder.file("overview")),
      cache_entry_(std::move(cache_entry)) {}

const SearchIndex& AnalysedRun::search_index() const {
  const std::lock_guard lock(search_mutex_);
  if (!search_index_ && !cache_entry_.empty()) {
    try {
      search_index_.emplace(timeline_, RecordFolder(cache_entry_ / "search"));
    } catch (const InputError&) {
      search_index_.reset();  // It is absent or incomplete.
    }
  }
  if (!search_index_) {
    const RecordFolder scratch;
    write_search_index(timeline_, scratch);
    search_index_.emplace(timeline_, scratch);
    if (!cache_entry_.empty()) {
      keep(scratch, cache_entry_ / "search");
    }
  }
  return *search_index_;
}

std::string_view AnalysedRun::overview() const {
  return {overview_.as<char>().data(), overview_.as<char>().size()};
}

}  // namespace dprof::report
