#include "transport/spool.h"

#include <fmt/format.h>

#include <algorithm>

#include "trace/units.h"
#include "transport/key.h"

namespace dprof::transport {
namespace {

// A part is read into memory whole when it is sent.
constexpr std::uint64_t kPartBytes = 4 << 20;
// Facts may exceed the limit by this much, because they account for whatever else was lost.
constexpr std::uint64_t kFactsAllowanceBytes = 1 << 20;

}  // namespace

Spool::Spool(const std::filesystem::path& folder, const Job& job, std::uint64_t limit_bytes)
    : manifest_{.name = job.name, .job_id = job.id, .settings = job.settings},
      own_directory_(folder / fmt::format("{}.{:.8}.spool", safe_file_name(job.name), job.id)),
      limit_bytes_(limit_bytes) {}

void Spool::move_into(const std::filesystem::path& run_directory) {
  if (run_directory != run_directory_) {
    run_directory_ = run_directory;
    writer_.reset();
  }
}

bool Spool::append(const ChunkHeader& header, std::string_view chunk) {
  const std::uint64_t allowance = header.kind == ChunkKind::kFacts ? kFactsAllowanceBytes : 0;
  if (bytes_ + chunk.size() > limit_bytes_ + allowance) {
    error_ = fmt::format("the spool is at its limit of {}",
                         format_bytes(static_cast<std::int64_t>(limit_bytes_)));
    return false;
  }
  try {
    if (!writer_ || parts_.back().bytes >= kPartBytes) {
      start_part();
    }
    if (writer_) {
      writer_->append(header, chunk);
    }
  } catch (const std::runtime_error& error) {
    error_ = error.what();
    if (!parts_.empty() && parts_.back().bytes == 0) {
      writer_.reset();
      std::error_code ignored;
      std::filesystem::remove_all(parts_.back().directory, ignored);
      parts_.pop_back();
    }
    remove_own_directory_if_unused();
    return false;
  }
  parts_.back().bytes += chunk.size();
  parts_.back().events += header.events;
  bytes_ += chunk.size();
  return true;
}

void Spool::start_part() {
  writer_.reset();
  const std::filesystem::path& parent = run_directory_.empty() ? own_directory_ : run_directory_;
  parts_.push_back({parent / ("spool-" + random_token())});
  // The part comes first, so that no other wrapper takes the directory for unused.
  if (run_directory_.empty()) {
    std::filesystem::create_directories(parts_.back().directory);
    write_manifest(own_directory_, manifest_);
  } else {
    // A run directory that was removed stays so.
    std::filesystem::create_directory(parts_.back().directory);
  }
  writer_.emplace(parts_.back().directory);
}

std::uint64_t Spool::events() const {
  std::uint64_t events = 0;
  for (const Part& part : parts_) {
    events += part.events;
  }
  return events;
}

std::vector<std::string> Spool::read_oldest() {
  if (parts_.size() == 1) {
    writer_.reset();
  }
  std::vector<std::string> chunks;
  for (const auto& segment : list_segments(parts_.front().directory)) {
    try {
      for_each_chunk(
          segment, [&](const ChunkHeader&, std::string_view chunk) { chunks.emplace_back(chunk); });
    } catch (const std::system_error& error) {
      error_ = error.what();
    }
  }
  return chunks;
}

std::uint64_t Spool::remove_oldest() {
  const Part part = parts_.front();
  parts_.pop_front();
  bytes_ -= part.bytes;
  std::error_code ignored;
  std::filesystem::remove_all(part.directory, ignored);
  remove_own_directory_if_unused();
  return part.events;
}

std::filesystem::path Spool::close() {
  writer_.reset();
  std::filesystem::path left;
  for (const Part& part : parts_) {
    if (part.directory.parent_path() == run_directory_) {
      continue;
    }
    std::error_code error;
    if (!run_directory_.empty()) {
      std::filesystem::rename(part.directory, run_directory_ / part.directory.filename(), error);
    }
    if (run_directory_.empty() || error) {
      left = part.directory.parent_path();
    }
  }
  remove_own_directory_if_unused();
  return left;
}

void Spool::remove_own_directory_if_unused() const {
  std::error_code error;
  std::vector<std::filesystem::path> files;
  for (std::filesystem::directory_iterator entry(own_directory_, error), end;
       !error && entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with("spool-")) {
      return;
    }
    files.push_back(entry->path());
  }
  // One by one, so that a part which another wrapper starts just now stays.
  files.push_back(own_directory_);
  for (const auto& file : files) {
    std::filesystem::remove(file, error);
  }
}

}  // namespace dprof::transport
