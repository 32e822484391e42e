#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <span>

#include "trace/chunk.h"
#include "trace/run.h"
#include "trace/storage/assemble.h"
#include "trace/storage/columns.h"
#include "trace/tables.h"

namespace dprof {
namespace {

using SharedBlock = std::shared_ptr<const EventBlock>;

class RawBlock : public EventBlock {
 public:
  RawBlock(LocalInterval extent, Batch events)
      : EventBlock(extent.start, extent.end, events.event_count()), events_(std::move(events)) {}

  bool read(Batch& into, TableSet tables) const override {
    into.strings.merge(events_.strings);
    for_each_event_table([&](Table table, auto rows) {
      if (tables.contains(table)) {
        (into.*rows).insert((into.*rows).end(), (events_.*rows).begin(), (events_.*rows).end());
      }
    });
    return true;
  }

 private:
  Batch events_;
};

class CompressedBlock : public EventBlock {
 public:
  CompressedBlock(const ChunkHeader& header, std::string chunk)
      : EventBlock(header.first, header.last, header.events), chunk_(std::move(chunk)) {
    chunk_.shrink_to_fit();
  }

  bool read(Batch& into, TableSet tables) const override {
    return decode_chunk(chunk_, into, tables);
  }
  std::string_view held_chunk() const override { return chunk_; }

 private:
  std::string chunk_;
};

/// Wraps around rather than overflowing: an import may hold any number as a time.
LocalTime shifted(LocalTime time, Nanos offset_ns) {
  return {static_cast<Nanos>(static_cast<std::uint64_t>(time.ns) + offset_ns)};
}

template <class Row>
void shift_rows(std::vector<Row>& rows, std::size_t from, Nanos offset_ns) {
  for (std::size_t i = from; i < rows.size(); ++i) {
    if constexpr (requires { rows[i].start; }) {
      rows[i].start = shifted(rows[i].start, offset_ns);
      rows[i].end = shifted(rows[i].end, offset_ns);
    } else if constexpr (requires { rows[i].time; }) {
      rows[i].time = shifted(rows[i].time, offset_ns);
    }
  }
}

class ShiftedBlock : public EventBlock {
 public:
  ShiftedBlock(SharedBlock block, Nanos offset_ns)
      : EventBlock(shifted(block->first(), offset_ns), shifted(block->last(), offset_ns),
                   block->events()),
        block_(std::move(block)),
        offset_ns_(offset_ns) {}

  bool read(Batch& into, TableSet tables) const override {
    std::array<std::size_t, static_cast<std::size_t>(Table::kIdentities)> sizes{};
    for_each_event_table([&](Table table, auto rows) {
      sizes[static_cast<std::size_t>(table)] = (into.*rows).size();
    });
    const bool sound = block_->read(into, tables);
    for_each_event_table([&](Table table, auto rows) {
      shift_rows(into.*rows, sizes[static_cast<std::size_t>(table)], offset_ns_);
    });
    return sound;
  }

 private:
  SharedBlock block_;
  Nanos offset_ns_;
};

class BlockWithOrigins : public EventBlock {
 public:
  BlockWithOrigins(SharedBlock block, std::shared_ptr<const LaunchOrigins> origins)
      : EventBlock(block->first(), block->last(), block->events()),
        block_(std::move(block)),
        origins_(std::move(origins)) {}

  bool read(Batch& into, TableSet tables) const override {
    const std::size_t kernels = into.kernels.size();
    const std::size_t memory_ops = into.memory_ops.size();
    const bool sound = block_->read(into, tables);
    fill(std::span(into.kernels).subspan(kernels), into.strings);
    fill(std::span(into.memory_ops).subspan(memory_ops), into.strings);
    return sound;
  }

 private:
  template <class Row>
  void fill(std::span<Row> rows, StringTable& strings) const {
    for (Row& row : rows) {
      const auto found = origins_->by_correlation.find(row.correlation);
      if (row.origin == StringId{} && found != origins_->by_correlation.end()) {
        row.origin = strings.contains(found->second)
                         ? found->second
                         : strings.intern(origins_->texts[found->second]);
      }
    }
  }

  SharedBlock block_;
  std::shared_ptr<const LaunchOrigins> origins_;
};

/// Moves the facts out of `batch`, with just the texts that they name.
Batch take_facts(Batch& batch) {
  Batch facts;
  for_each_fact_table([&](Table, auto rows) { (facts.*rows).swap(batch.*rows); });
  for (const storage::TableLayout& layout : storage::table_layouts()) {
    const auto bytes = layout.rows(facts);
    for (std::size_t at = 0; at < bytes.size(); at += layout.row_bytes) {
      for (const storage::ColumnLayout& column : layout.columns) {
        if (column.role == storage::ColumnRole::kText) {
          facts.strings.intern(batch.strings[{storage::load_field(&bytes[at], column)}]);
        }
      }
    }
  }
  return facts;
}

LocalInterval extent_of_events(const Batch& batch) {
  LocalInterval extent{LocalTime::max(), LocalTime::min()};
  for_each_event_table([&](Table, auto rows) {
    for (const auto& row : batch.*rows) {
      extent.start = std::min(extent.start, start_of(row));
      extent.end = std::max({extent.end, start_of(row), end_of(row)});
    }
  });
  return extent;
}

std::size_t bytes_in_memory(const Batch& batch) {
  constexpr std::size_t kTextEntryBytes = 64;
  std::size_t bytes = 0;
  for_each_event_table(
      [&](Table, auto rows) { bytes += (batch.*rows).capacity() * sizeof((batch.*rows)[0]); });
  for (const auto& [id, text] : batch.strings) {
    bytes += kTextEntryBytes + text.size();
  }
  return bytes;
}

}  // namespace

struct RunBuilder::State {
  struct Entry {
    Process process;
    Nanos offset_ns = 0;
    std::shared_ptr<const LaunchOrigins> origins;
  };

  std::atomic<std::int64_t> raw_bytes_left;
  std::mutex mutex;
  std::map<ProcessId, Entry> entries;

  std::vector<SharedBlock> make_blocks(Batch events) {
    std::vector<SharedBlock> blocks;
    if (events.event_count() == 0) {
      return blocks;
    }
    if ((raw_bytes_left -= static_cast<std::int64_t>(bytes_in_memory(events))) >= 0) {
      const LocalInterval extent = extent_of_events(events);
      blocks.push_back(std::make_shared<RawBlock>(extent, std::move(events)));
      return blocks;
    }
    for (std::string& chunk : ChunkEncoder({}, kUnknown).encode(events)) {
      const ChunkHeader header = read_chunk_header(chunk).value_or(ChunkHeader{});
      blocks.push_back(std::make_shared<CompressedBlock>(header, std::move(chunk)));
    }
    return blocks;
  }
};

RunBuilder::RunBuilder(std::size_t raw_bytes) : state_(std::make_unique<State>()) {
  state_->raw_bytes_left = static_cast<std::int64_t>(std::min<std::size_t>(raw_bytes, INT64_MAX));
}

RunBuilder::~RunBuilder() = default;

void RunBuilder::add(ProcessId process, Batch batch) {
  const Batch facts = take_facts(batch);
  const auto blocks = state_->make_blocks(std::move(batch));

  const std::lock_guard lock(state_->mutex);
  Process& target = state_->entries[process].process;
  target.id = process;
  target.facts.append(facts);
  target.blocks.insert(target.blocks.end(), blocks.begin(), blocks.end());
}

void RunBuilder::shift(ProcessId process, Nanos offset_ns) {
  const std::lock_guard lock(state_->mutex);
  State::Entry& entry = state_->entries[process];
  entry.process.id = process;
  entry.offset_ns += offset_ns;
}

void RunBuilder::set_origins(ProcessId process, LaunchOrigins origins) {
  if (!origins.by_correlation.empty()) {
    const std::lock_guard lock(state_->mutex);
    state_->entries[process].origins = std::make_shared<LaunchOrigins>(std::move(origins));
  }
}

Run RunBuilder::finish(std::string name) {
  const std::lock_guard lock(state_->mutex);
  Run run;
  run.name = std::move(name);
  for (auto& [id, entry] : state_->entries) {
    Process& process = run.processes.emplace_back(std::move(entry.process));
    for (SharedBlock& block : process.blocks) {
      block = entry.origins ? std::make_shared<BlockWithOrigins>(block, entry.origins) : block;
    }
    if (const Nanos offset_ns = entry.offset_ns; offset_ns != 0) {
      for (SharedBlock& block : process.blocks) {
        block = std::make_shared<ShiftedBlock>(block, offset_ns);
      }
      for_each_fact_table([&](Table, auto rows) { shift_rows(process.facts.*rows, 0, offset_ns); });
    }
  }
  state_->entries.clear();
  storage::assemble(run);
  return run;
}

}  // namespace dprof
