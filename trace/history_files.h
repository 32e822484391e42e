// The files in which a long run keeps what outlives its events. In the folder `history/`:
//
//   NAME.index           a small document, replaced whole
//   NAME.rows            chunks of IterationSummary rows, only ever appended to
//   events-NAME-N.seg    an excerpt: copies of evicted chunks that are worth keeping
//
// There is one NAME for each attempt of the job and each aggregator.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "trace/run.h"

namespace dprof {

std::filesystem::path history_folder(const std::filesystem::path& run_directory);
/// Whether it is that folder, or one of dprof's files in it.
bool is_history_file(const std::filesystem::path& file);
std::vector<std::filesystem::path> list_history_files(const std::filesystem::path& run_directory);

/// Where the count of evicted events is written, as facts.
std::filesystem::path eviction_folder(const std::filesystem::path& run_directory);
bool is_eviction_record(const std::filesystem::path& segment);

/// Each index that cannot be read adds a warning.
std::vector<StoredHistory> read_histories(const std::filesystem::path& run_directory,
                                          std::vector<std::string>& warnings);

/// Names a history's files. Those that write throw std::system_error if the disk refuses.
class HistoryFiles {
 public:
  /// A new history.
  static HistoryFiles in(const std::filesystem::path& run_directory);
  HistoryFiles() = default;
  explicit HistoryFiles(std::filesystem::path rows) : rows_(std::move(rows)) {}

  void replace_index(std::string_view index) const;
  /// Writes over whatever lies at `offset`, which no index has vouched for. Returns the new end.
  std::uint64_t write_rows(std::uint64_t offset, const Batch& summaries) const;
  /// Appends the rows of the chunk at `offset` and moves past it. False if it is damaged.
  bool read_rows(std::uint64_t& offset, Batch& summaries) const;

  std::filesystem::path excerpt(int number) const;
  void append_to_excerpt(int number, std::string_view chunk) const;

 private:
  void make_folder() const;

  std::filesystem::path rows_;
};

}  // namespace dprof
