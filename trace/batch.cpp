#include "trace/batch.h"

#include "trace/storage/columns.h"
#include "trace/tables.h"

namespace dprof {

Batch::Batch() = default;
Batch::Batch(const Batch& other) = default;
Batch::Batch(Batch&& other) noexcept = default;
Batch& Batch::operator=(const Batch& other) = default;
Batch& Batch::operator=(Batch&& other) noexcept = default;
Batch::~Batch() = default;

std::size_t Batch::event_count() const {
  std::size_t count = 0;
  for_each_event_table([&](Table, auto rows) { count += (this->*rows).size(); });
  return count;
}

bool Batch::empty() const {
  bool none = true;
  for_each_table([&](Table, auto rows) { none = none && (this->*rows).empty(); });
  return none;
}

void Batch::clear_rows() {
  for_each_table([&](Table, auto rows) { (this->*rows).clear(); });
}

void Batch::append(const Batch& other) {
  strings.merge(other.strings);
  for_each_table([&](Table, auto rows) {
    (this->*rows).insert((this->*rows).end(), (other.*rows).begin(), (other.*rows).end());
  });
}

StringTable texts_named_by(const Batch& rows, const StringTable& texts) {
  StringTable named;
  for (const storage::TableLayout& table : storage::table_layouts()) {
    const std::span<const std::byte> bytes = table.rows(rows);
    for (const storage::ColumnLayout& column : table.columns) {
      const bool is_text = column.role == storage::ColumnRole::kText;
      for (std::size_t at = 0; is_text && at < bytes.size(); at += table.row_bytes) {
        if (const StringId id{storage::load_field(&bytes[at], column)}; !named.contains(id)) {
          named.intern(texts[id]);
        }
      }
    }
  }
  return named;
}

void Batch::add_quality(std::string_view counter, std::int64_t count, std::string_view detail) {
  quality.push_back({strings.intern(counter), strings.intern(detail), count});
}

void Batch::add_source(std::string_view source, bool available, std::string_view reason) {
  sources.push_back({strings.intern(source), strings.intern(reason), available});
}

}  // namespace dprof
