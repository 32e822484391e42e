#include "report/web/activity.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "report/perfetto/protobuf.h"
#include "report/web/activity_sweep.h"
#include "trace/parallel.h"

namespace dprof::report {
namespace {

constexpr auto kActivities = static_cast<std::size_t>(Activity::kIdle);
constexpr Nanos kFinestResolution = kMicrosecond;
constexpr Nanos kLevelFactor = 4;
/// No screen shows a whole run in fewer cells than this.
constexpr Nanos kFewestCells = 200;
/// A strip is cut only at marks, so a request gets up to this many cells more on each side.
constexpr std::size_t kCellsPerMark = 32;

struct MarkRecord {
  Nanos time_ns = 0;
  std::size_t offset = 0;
};

struct LevelRecord {
  analysis::RowIndex row = 0;
  Nanos resolution_ns = 0;
  std::size_t first_mark = 0;
  std::size_t marks = 0;  ///< The last one is at the strip's end.
};

struct Cell {
  Nanos length_ns = 0;
  std::array<Nanos, kActivities> spent_ns{};

  void absorb(const Cell& other) {
    length_ns += other.length_ns;
    for (std::size_t i = 0; i < kActivities; ++i) {
      spent_ns[i] += other.spent_ns[i];
    }
  }

  std::uint32_t mix() const {
    constexpr int kParts = 15;
    const double parts_per_ns = kParts / static_cast<double>(length_ns);
    std::uint32_t shares = 0;
    Nanos spent = 0;
    int given = 0;
    for (std::size_t i = 0; i < kActivities; ++i) {
      // Rounding the running total keeps the shares from adding up to more than the whole.
      spent += spent_ns[i];
      const int share =
          static_cast<int>(static_cast<double>(2 * spent) * parts_per_ns + 1) / 2 - given;
      if (share == kParts) {
        return i + 1;
      }
      shares |= share << (4 * i);
      given += share;
    }
    return shares == 0 ? 0 : shares + kActivities + 1;
  }
};

struct Level {
  Nanos resolution_ns = 0;
  Cell gathering;
  std::string bytes;
  std::vector<MarkRecord> marks;
  std::size_t cells = 0;
  Nanos end_ns = 0;

  void store(const Cell& cell) {
    if (cells++ % kCellsPerMark == 0) {
      marks.push_back({end_ns, bytes.size()});
    }
    append_varint(bytes, cell.length_ns);
    append_varint(bytes, cell.mix());
    end_ns += cell.length_ns;
  }
};

/// One row's levels. Each gathers the cells of the finer one until they reach its resolution.
class Pyramid {
 public:
  explicit Pyramid(Nanos run_ns) : levels_(1) {
    for (Nanos step = kFinestResolution; step < run_ns / kFewestCells; step *= kLevelFactor) {
      levels_.push_back({.resolution_ns = step});
    }
  }

  void add(Activity activity, Nanos length_ns) {
    Cell cell{length_ns};
    if (activity != Activity::kIdle) {
      cell.spent_ns[static_cast<std::size_t>(activity)] = length_ns;
    }
    feed(0, cell);
  }

  /// The levels that are worth their space, finest first.
  std::vector<Level> finish() {
    std::vector<Level> kept;
    for (std::size_t i = 0; i < levels_.size(); ++i) {
      emit(i);
      Level& level = levels_[i];
      level.marks.push_back({level.end_ns, level.bytes.size()});
      if (kept.empty() || 2 * level.cells <= kept.back().cells) {
        kept.push_back(std::move(level));
      }
    }
    return kept;
  }

 private:
  void feed(std::size_t index, const Cell& cell) {
    Level& level = levels_[index];
    // Something short is not smeared over something long.
    if (cell.length_ns >= 2 * level.resolution_ns) {
      emit(index);
    }
    level.gathering.absorb(cell);
    if (level.gathering.length_ns >= level.resolution_ns) {
      emit(index);
    }
  }

  void emit(std::size_t index) {
    Level& level = levels_[index];
    if (level.gathering.length_ns > 0) {
      level.store(level.gathering);
      if (index + 1 < levels_.size()) {
        feed(index + 1, level.gathering);
      }
      level.gathering = {};
    }
  }

  std::vector<Level> levels_;
};

class ActivityFiles {
 public:
  explicit ActivityFiles(const RecordFolder& folder)
      : folder_(folder),
        cells_(folder.file("activity_cells")),
        marks_(folder.file("activity_marks")) {}

  void add(analysis::RowIndex row, const std::vector<Level>& levels) {
    const std::lock_guard lock(mutex_);
    for (const Level& level : levels) {
      levels_.push_back({row, level.resolution_ns, mark_count_, level.marks.size()});
      for (const MarkRecord& mark : level.marks) {
        marks_.append(MarkRecord{mark.time_ns, cell_bytes_ + mark.offset});
      }
      cells_.append(std::span<const char>(level.bytes));
      mark_count_ += level.marks.size();
      cell_bytes_ += level.bytes.size();
    }
  }

  void close() {
    cells_.close();
    marks_.close();
    std::ranges::stable_sort(levels_, {}, &LevelRecord::row);
    write_records(folder_.file("activity_levels"), levels_);
  }

 private:
  const RecordFolder& folder_;
  std::mutex mutex_;
  RecordWriter cells_;
  RecordWriter marks_;
  std::vector<LevelRecord> levels_;
  std::size_t mark_count_ = 0;
  std::size_t cell_bytes_ = 0;
};

}  // namespace

void write_activity(const Timeline& timeline, const RecordFolder& folder) {
  ActivityFiles files(folder);
  parallel_for(timeline.groups().size(), [&](std::size_t index) {
    const Group& group = timeline.groups()[index];
    for (const analysis::RowIndex row : group.rows) {
      Pyramid pyramid(timeline.overlay().extent().length());
      sweep_activity(timeline, group, row,
                     [&](Activity activity, Nanos length_ns) { pyramid.add(activity, length_ns); });
      files.add(row, pyramid.finish());
    }
  });
  files.close();
}

ActivityIndex::ActivityIndex(const RecordFolder& folder)
    : cells_(folder.file("activity_cells")),
      marks_(folder.file("activity_marks")),
      levels_(folder.file("activity_levels")) {}

void ActivityIndex::append_strip(analysis::RowIndex row, Nanos from_ns, Nanos to_ns,
                                 Nanos resolution_ns, std::string& out) const {
  const auto levels = levels_.as<LevelRecord>();
  const LevelRecord& level =
      *std::prev(std::partition_point(levels.begin(), levels.end(), [&](const LevelRecord& other) {
        return std::pair(other.row, other.resolution_ns) <= std::pair(row, resolution_ns);
      }));
  const auto marks = marks_.as<MarkRecord>().subspan(level.first_mark, level.marks);
  const auto first = std::prev(std::partition_point(
      marks.begin() + 1, marks.end(), [&](MarkRecord mark) { return mark.time_ns <= from_ns; }));
  const auto last = std::partition_point(first, marks.end() - 1,
                                         [&](MarkRecord mark) { return mark.time_ns < to_ns; });
  const auto cells = cells_.as<char>().subspan(first->offset, last->offset - first->offset);
  append_varint(out, row);
  append_varint(out, first->time_ns);
  append_varint(out, cells.size());
  out.append(cells.data(), cells.size());
}

}  // namespace dprof::report
