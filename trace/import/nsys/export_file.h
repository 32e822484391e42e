// An Nsight Systems SQLite export being read: its tables, its strings and its processes.
// Tables exist only when they have rows, and columns vary by release, so both are optional here.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "trace/import/process_writer.h"
#include "trace/import/recording.h"
#include "trace/import/sqlite.h"

namespace dprof::import::nsys {

using TableRow = sqlite::Statement;

/// A globalTid or globalPid: 24 bits of thread id, 24 of process id, and the machine above those.
struct GlobalId {
  std::int64_t value = 0;

  ThreadId thread() const { return value & 0xFFFFFF; }
  std::int64_t pid() const { return value >> 24 & 0xFFFFFF; }
};

struct TracedProcess {
  TracedProcess(RunBuilder& builder, ProcessId id, const std::string& file)
      : recording{.id = id, .recorder = "nsys"}, writer(builder, id, file) {}

  Recording recording;
  ProcessWriter writer;
  std::set<DeviceIndex> devices;  ///< Those on which it ran something.
  bool uses_mpi = false;
  bool uses_nvtx = false;
};

class ExportFile {
 public:
  /// `database` differs from the file's own path when a report was converted.
  ExportFile(const std::filesystem::path& database, const ImportedFile& file, RunBuilder& builder);

  bool has_table(const std::string& table) const { return tables_.contains(table); }
  /// Visits each row of `columns`, which are separated by spaces. A column that the table lacks is
  /// null. Damage ends the table early, and is noted.
  void for_each(const std::string& table, std::string_view columns,
                const std::function<void(const TableRow&)>& visit);
  const std::set<std::string>& damaged_tables() const { return damaged_tables_; }

  /// An entry of StringIds, as valid UTF-8.
  std::string text(std::int64_t id);
  ProcessWriter::Name name(TracedProcess& process, ProcessWriter::NameUse use, std::int64_t id);

  /// Made when it is first asked for.
  TracedProcess& process(GlobalId id);
  std::map<std::int64_t, TracedProcess>& processes() { return processes_; }  ///< By pid.
  const std::string& file_name() const { return file_name_; }

 private:
  const ImportedFile& file_;
  std::string file_name_;
  RunBuilder& builder_;
  sqlite::Database database_;
  std::set<std::string> tables_;
  std::set<std::string> damaged_tables_;
  std::unordered_map<std::int64_t, std::string> texts_;
  std::map<std::int64_t, TracedProcess> processes_;
};

void read_cuda_tables(ExportFile& file);
void read_nvtx_tables(ExportFile& file);
void read_mpi_tables(ExportFile& file);

}  // namespace dprof::import::nsys
