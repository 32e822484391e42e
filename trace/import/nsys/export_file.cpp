#include "trace/import/nsys/export_file.h"

#include <fmt/format.h>

#include "trace/chunk.h"
#include "trace/errors.h"
#include "trace/import/as_name.h"

namespace dprof::import::nsys {

ExportFile::ExportFile(const std::filesystem::path& database, const ImportedFile& file,
                       RunBuilder& builder)
    : file_(file),
      file_name_(file.path.string()),
      builder_(builder),
      database_(database, sqlite::Database::Mode::kRead) {
  // Views and virtual tables have no page of their own, and could run for ever.
  sqlite::Statement tables(database_,
                           "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0");
  while (tables.step()) {
    tables_.emplace(tables.bytes(0));
  }
  for_each("StringIds", "id value", [&](const TableRow& row) {
    texts_[row.integer(0)] = row.bytes(1).substr(0, kMaxStringBytes);
  });
}

void ExportFile::for_each(const std::string& table, std::string_view columns,
                          const std::function<void(const TableRow&)>& visit) {
  if (!has_table(table)) {
    return;
  }
  try {
    std::set<std::string, std::less<>> present;
    sqlite::Statement schema(database_, fmt::format("PRAGMA table_info({})", table));
    while (schema.step()) {
      present.emplace(schema.bytes(1));
    }
    const bool has_times = columns.starts_with("start ");
    std::string list;
    while (!columns.empty()) {
      const std::string_view column = columns.substr(0, columns.find(' '));
      list += list.empty() ? "" : ", ";
      list += present.contains(column) ? fmt::format("[{}]", column) : "NULL";
      columns.remove_prefix(std::min(columns.size(), column.size() + 1));
    }
    sqlite::Statement rows(database_, fmt::format("SELECT {} FROM {}", list, table));
    while (rows.step()) {
      // SQLite reads the missing part of a page as rows of nulls.
      if (has_times && !rows.optional_integer(0)) {
        damaged_tables_.insert(table);
      } else {
        visit(rows);
      }
    }
  } catch (const InputError&) {
    damaged_tables_.insert(table);
  }
}

std::string ExportFile::text(std::int64_t id) {
  const auto found = texts_.find(id);
  return found == texts_.end() ? "" : as_name(found->second);
}

ProcessWriter::Name ExportFile::name(TracedProcess& process, ProcessWriter::NameUse use,
                                     std::int64_t id) {
  return process.writer.name(use, id, [&] { return DecodedString{text(id)}; });
}

TracedProcess& ExportFile::process(GlobalId id) {
  const auto entry =
      processes_.try_emplace(id.pid(), builder_, file_.process_id(id.pid()), file_name_).first;
  entry->second.recording.pid = id.pid();
  return entry->second;
}

}  // namespace dprof::import::nsys
