#include "trace/history_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <optional>

#include "trace/chunk.h"
#include "trace/storage/segment.h"

namespace dprof {
namespace {

constexpr const char* kHistoryFolder = "history";
constexpr const char* kEvictionFolder = "summaries";
constexpr const char* kIndexExtension = ".index";
constexpr const char* kRowsExtension = ".rows";

std::string pack_index(std::string_view index) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string packed(ZSTD_compressBound(index.size()), '\0');
  const std::size_t size =
      ZSTD_compress2(context.get(), packed.data(), packed.size(), index.data(), index.size());
  if (ZSTD_isError(size) != 0) {
    throw std::runtime_error(std::string("cannot compress a history: ") + ZSTD_getErrorName(size));
  }
  packed.resize(size);
  return packed;
}

std::optional<std::string> read_index(const std::filesystem::path& path) {
  const storage::File file(path, O_RDONLY);
  std::string packed;
  file.read(0, std::min<std::uint64_t>(file.size(), kMaxDecompressedBytes), packed);
  const auto size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  if (size > kMaxDecompressedBytes) {
    return std::nullopt;
  }
  std::string index(size, '\0');
  const bool is_sound = ZSTD_decompress(index.data(), size, packed.data(), packed.size()) == size;
  return is_sound ? std::optional(std::move(index)) : std::nullopt;
}

void write_or_throw(const storage::File& file, const std::filesystem::path& path,
                    std::uint64_t offset, std::string_view bytes) {
  if (const int error = file.is_open() ? file.write(offset, bytes) : errno; error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot write " + path.string());
  }
}

}  // namespace

std::filesystem::path history_folder(const std::filesystem::path& run_directory) {
  return run_directory / kHistoryFolder;
}

bool is_history_file(const std::filesystem::path& file) {
  const std::string name = file.filename();
  // A run directory may itself be called "history", so its own segments must not pass.
  const bool is_excerpt =
      name.starts_with("events-history-") && name.ends_with(storage::kSegmentExtension);
  return name == kHistoryFolder ||
         (file.parent_path().filename() == kHistoryFolder &&
          (is_excerpt || name.ends_with(kIndexExtension) || name.ends_with(kRowsExtension)));
}

std::vector<std::filesystem::path> list_history_files(const std::filesystem::path& run_directory) {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  std::filesystem::directory_iterator entry(history_folder(run_directory), error);
  for (; !error && entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    if (entry->path().has_extension() && is_history_file(entry->path())) {
      files.push_back(entry->path());
    }
  }
  std::ranges::sort(files);
  return files;
}

std::filesystem::path eviction_folder(const std::filesystem::path& run_directory) {
  return run_directory / kEvictionFolder;
}

bool is_eviction_record(const std::filesystem::path& segment) {
  return segment.parent_path().filename() == kEvictionFolder;
}

std::vector<StoredHistory> read_histories(const std::filesystem::path& run_directory,
                                          std::vector<std::string>& warnings) {
  std::vector<StoredHistory> histories;
  for (std::filesystem::path file : list_history_files(run_directory)) {
    if (file.extension() != kIndexExtension) {
      continue;
    }
    if (std::optional<std::string> index = read_index(file)) {
      histories.push_back({std::move(*index), file.replace_extension(kRowsExtension)});
    } else {
      warnings.push_back(file.string() + " is damaged, so evicted iterations are missing");
    }
  }
  return histories;
}

HistoryFiles HistoryFiles::in(const std::filesystem::path& run_directory) {
  return HistoryFiles(history_folder(run_directory) /
                      fmt::format("history-{:016x}{}", new_process_id().value, kRowsExtension));
}

/// Not its parents: a run directory that was removed stays so.
void HistoryFiles::make_folder() const {
  std::filesystem::create_directory(rows_.parent_path());
}

void HistoryFiles::replace_index(std::string_view index) const {
  make_folder();
  const auto path = std::filesystem::path(rows_).replace_extension(kIndexExtension);
  if (const std::error_code error = storage::replace_file(path, pack_index(index))) {
    throw std::system_error(error, "cannot write " + path.string());
  }
}

std::uint64_t HistoryFiles::write_rows(std::uint64_t offset, const Batch& summaries) const {
  make_folder();
  for (const std::string& chunk : ChunkEncoder({}, kUnknown).encode(summaries)) {
    write_or_throw(storage::File(rows_, O_WRONLY | O_CREAT), rows_, offset, chunk);
    offset += chunk.size();
  }
  return offset;
}

bool HistoryFiles::read_rows(std::uint64_t& offset, Batch& summaries) const {
  const storage::File file(rows_, O_RDONLY);
  std::string chunk;
  file.read(offset, kChunkHeaderBytes, chunk);
  const std::optional<ChunkHeader> header = read_chunk_header(chunk);
  if (!header) {
    return false;
  }
  file.read(offset, header->chunk_bytes(), chunk);
  offset += header->chunk_bytes();
  return decode_chunk(chunk, summaries, {Table::kSummaries});
}

std::filesystem::path HistoryFiles::excerpt(int number) const {
  return rows_.parent_path() / fmt::format("events-{}-{:08}{}", rows_.stem().string(), number,
                                           storage::kSegmentExtension);
}

void HistoryFiles::append_to_excerpt(int number, std::string_view chunk) const {
  make_folder();
  const std::filesystem::path path = excerpt(number);
  const storage::File file(path, O_WRONLY | O_CREAT);
  write_or_throw(file, path, file.is_open() ? file.size() : 0, chunk);
}

}  // namespace dprof
