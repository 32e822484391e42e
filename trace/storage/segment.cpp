#include "trace/storage/segment.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include "trace/run_directory.h"
#include "trace/storage/chunk_header.h"

namespace dprof {
namespace {

/// The first offset from `from` on at which a chunk could start, or `size`.
std::uint64_t find_magic(const storage::File& file, std::uint64_t from, std::uint64_t size) {
  constexpr std::size_t kStepBytes = 64 << 10;
  std::string bytes;
  for (; from < size; from += kStepBytes) {
    file.read(from, kStepBytes + storage::kChunkMagic.size() - 1, bytes);
    if (const std::size_t found = bytes.find(storage::kChunkMagic); found != std::string::npos) {
      return from + found;
    }
  }
  return size;
}

}  // namespace

void storage::scan_segment(const File& file, ScanPosition& position, bool read_events,
                           const ChunkVisitor& visit) {
  const std::uint64_t size = std::max(file.size(), position.offset);
  std::string bytes;
  for (std::uint64_t at = position.offset; at + kChunkHeaderBytes <= size;) {
    file.read(at, kChunkHeaderBytes, bytes);
    auto header = read_chunk_header(bytes);
    bytes.clear();
    if (header && at + header->chunk_bytes() > size) {
      header.reset();
    } else if (header && (read_events || header->kind != ChunkKind::kEvents)) {
      file.read(at, header->chunk_bytes(), bytes);
      header = verify_chunk(bytes);
    }
    if (!header) {
      at = find_magic(file, at + 1, size);
      continue;
    }
    visit(*header, at, bytes);
    position.skipped_bytes += at - position.offset;
    at += header->chunk_bytes();
    position.offset = at;
  }
  position.tail_bytes = size - position.offset;
}

std::uint64_t for_each_chunk(
    const std::filesystem::path& segment,
    const std::function<void(const ChunkHeader&, std::string_view)>& visit) {
  const storage::File file(segment, O_RDONLY);
  if (!file.is_open()) {
    throw std::system_error(errno, std::generic_category(), "cannot read " + segment.string());
  }
  storage::ScanPosition position;
  storage::scan_segment(file, position, true,
                        [&](const ChunkHeader& header, std::uint64_t, std::string_view bytes) {
                          visit(header, bytes);
                        });
  return position.skipped_bytes + position.tail_bytes;
}

bool is_event_segment(const std::filesystem::path& segment) {
  return segment.filename().string().starts_with("events");
}

std::vector<std::filesystem::path> list_segments(const std::filesystem::path& directory) {
  namespace fs = std::filesystem;
  std::vector<fs::path> segments;
  std::error_code error;
  fs::recursive_directory_iterator entry(directory, fs::directory_options::skip_permission_denied,
                                         error);
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    std::error_code gone;
    if (entry->path().extension() == storage::kSegmentExtension && entry->is_regular_file(gone)) {
      segments.push_back(entry->path());
    }
  }
  std::sort(segments.begin(), segments.end());
  return segments;
}

struct SegmentWriter::State {
  /// The open segment of one kind of chunk.
  struct Series {
    std::string_view name;
    std::unique_ptr<storage::File> file{};
    std::filesystem::path path{};
    std::uint64_t size = 0;
    unsigned opened = 0;
  };

  std::filesystem::path directory;
  /// Segments are made in this, so none brings back a directory that was removed, or lands in
  /// another run that has taken its name.
  std::unique_ptr<storage::File> folder;
  std::size_t segment_bytes = 0;
  std::uint64_t writer = new_process_id().value;
  std::array<Series, 3> series{{{"events"}, {"facts"}, {"probes"}}};  ///< By ChunkKind.
  std::uint64_t bytes_written = 0;
  std::vector<std::filesystem::path> closed;

  void open_folder() { folder = std::make_unique<storage::File>(directory, O_PATH | O_DIRECTORY); }

  void open(Series& next) {
    if (!folder->is_open()) {
      std::filesystem::create_directory(directory);
      open_folder();
    }
    next.path = directory / fmt::format("{}-{:016x}-{:08}{}", next.name, writer, next.opened,
                                        storage::kSegmentExtension);
    auto file =
        std::make_unique<storage::File>(*folder, next.path.filename(), O_WRONLY | O_CREAT | O_EXCL);
    if (!file->is_open()) {
      throw std::system_error(errno, std::generic_category(),
                              "cannot create " + next.path.string());
    }
    next.file = std::move(file);
    next.size = 0;
    next.opened += 1;
  }
};

SegmentWriter::SegmentWriter(std::filesystem::path directory, std::size_t segment_bytes)
    : state_(std::make_unique<State>()) {
  state_->directory = std::move(directory);
  state_->segment_bytes = segment_bytes;
  state_->open_folder();
}
SegmentWriter::SegmentWriter(SegmentWriter&& other) noexcept = default;
SegmentWriter::~SegmentWriter() = default;

void SegmentWriter::append(const ChunkHeader& header, std::string_view chunk) {
  State::Series& series = state_->series.at(static_cast<std::size_t>(header.kind));
  if (!series.file) {
    state_->open(series);
  }
  if (const int error = series.file->write(series.size, chunk); error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot write " + series.path.string());
  }
  series.size += chunk.size();
  state_->bytes_written += chunk.size();
  if (header.kind == ChunkKind::kEvents && series.size >= state_->segment_bytes) {
    series.file.reset();
    state_->closed.push_back(series.path);
  }
}

std::uint64_t SegmentWriter::bytes_written() const {
  return state_->bytes_written;
}

std::vector<std::filesystem::path> SegmentWriter::take_closed_segments() {
  return std::exchange(state_->closed, {});
}

}  // namespace dprof
