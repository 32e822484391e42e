#include "report/tables/sqlite_export.h"

#include <fmt/format.h>

#include "analysis/analyse.h"
#include "report/tables/sql_table.h"
#include "trace/names.h"

namespace dprof::report {
namespace {

constexpr int kExportSchema = 1;

void export_ranks(const analysis::Result& result, sqlite::Database& database) {
  SqlTable run(
      database, "run",
      "schema INTEGER, name TEXT, start_ns INTEGER, end_ns INTEGER, iteration_source TEXT");
  run.insert(kExportSchema, result.name, result.extent, result.iteration_source);

  SqlTable ranks(
      database, "ranks",
      "rank INTEGER, device INTEGER, host TEXT, complete INTEGER, " + SqlTable::figure_columns());
  for (const analysis::Row& row : result.rows) {
    ranks.insert(row.rank, row.device, row.host, row.complete, row.totals);
  }

  SqlTable clocks(database, "clocks",
                  "rank INTEGER, host TEXT, offset_ns INTEGER, drift_ppm REAL, bound_ns INTEGER, "
                  "method TEXT");
  for (const analysis::ClockSummary& clock : result.clocks) {
    for (const Rank rank : clock.ranks) {
      clocks.insert(rank, clock.host, clock.offset_ns, clock.drift_ppm, clock.bound_ns,
                    to_string(clock.method));
    }
  }
}

IterationIndex export_iterations(const analysis::Result& result, sqlite::Database& database) {
  SqlTable iterations(database, "iterations",
                      "iteration INTEGER, name TEXT, start_ns INTEGER, end_ns INTEGER, class TEXT");
  SqlTable figures(database, "rank_iterations",
                   "iteration INTEGER, rank INTEGER, device INTEGER, start_ns INTEGER, "
                   "end_ns INTEGER, " +
                       SqlTable::figure_columns() +
                       ", allocated_bytes INTEGER, peak_bytes INTEGER, reserved_bytes INTEGER");
  SqlTable path(
      database, "critical_path",
      "iteration INTEGER, rank INTEGER, device INTEGER, start_ns INTEGER, end_ns INTEGER, "
      "kind TEXT, name TEXT");
  IterationIndex index;
  result.for_each_iteration([&](const analysis::Iteration& iteration) {
    index.add(iteration, result.rows);
    iterations.insert(iteration.index, iteration.name, iteration.interval,
                      name_of(iteration.iteration_class));
    for (const analysis::RowIteration& each : iteration.rows) {
      const analysis::Row& row = result.rows[each.row];
      figures.insert(iteration.index, row.rank, row.device, each.interval, each.figures,
                     if_known(each.memory.allocated_bytes), if_known(each.memory.peak_bytes),
                     if_known(each.memory.reserved_bytes));
    }
    for (const analysis::PathSegment& segment : iteration.critical_path) {
      path.insert(iteration.index, segment.rank, segment.device, segment.interval,
                  path_kind_name(segment.kind), segment.name);
    }
  });
  return index;
}

/// Collectives are written before the iterations are known. One belongs to the iteration of the
/// member that started it last.
void add_iterations_of_collectives(const IterationIndex& index, sqlite::Database& database) {
  database.execute(
      "ALTER TABLE collective_members ADD iteration INTEGER;"
      "ALTER TABLE collectives ADD iteration INTEGER;"
      "CREATE INDEX members_by_collective ON collective_members (collective)");
  sqlite::Statement member(database,
                           "SELECT rowid, rank, device, start_ns FROM collective_members");
  sqlite::Statement update(database, "UPDATE collective_members SET iteration = ? WHERE rowid = ?");
  while (member.step()) {
    const Rank rank{static_cast<std::int32_t>(member.integer(1))};
    const std::optional<DeviceIndex> device = member.optional_integer(2);
    if (const std::optional<int> iteration = index.at(rank, device, {member.integer(3)})) {
      update.bind_integer(0, *iteration);
      update.bind_integer(1, member.integer(0));
      update.step();
    }
  }
  database.execute(
      "UPDATE collectives SET iteration = (SELECT member.iteration FROM collective_members AS "
      "member"
      " WHERE member.collective = collectives.collective ORDER BY member.start_ns DESC LIMIT 1)");
}

/// Writes the collectives as the analysis hands them over.
analysis::Analysis analyse_and_export_collectives(const Run& run, analysis::Options options,
                                                  sqlite::Database& database) {
  std::map<CommunicatorId, std::string> names;
  for (const Process& process : run.processes) {
    for (const Communicator& communicator : process.facts.communicators) {
      const std::string& name = process.facts.strings[communicator.name];
      names[communicator.id] = name.empty() ? fmt::format("{:016x}", communicator.id.value) : name;
    }
  }
  SqlTable collectives(database, "collectives",
                       "collective INTEGER PRIMARY KEY, library TEXT, communicator TEXT, "
                       "function TEXT, sequence INTEGER, bytes INTEGER, bus_bandwidth_gbps REAL");
  SqlTable members(database, "collective_members",
                   "collective INTEGER, rank INTEGER, device INTEGER, start_ns INTEGER, "
                   "end_ns INTEGER, transfer_start_ns INTEGER");
  std::size_t id = 0;
  options.on_collective = [&](const analysis::CollectiveView& collective) {
    collectives.insert(id, to_string(collective.participants.front().library),
                       names[collective.communicator], to_string(collective.function),
                       if_known(collective.sequence), collective.bytes,
                       collective.bus_bandwidth_gbps);
    for (const analysis::ParticipantView& part : collective.participants) {
      members.insert(id, part.rank, part.device, part.interval, part.transfer_start);
    }
    ++id;
  };
  return analysis::analyse(run, options);
}

void export_verdicts(const analysis::Result& result, sqlite::Database& database) {
  SqlTable findings(
      database, "findings",
      "kind TEXT, ranks TEXT, cause TEXT, iterations TEXT, gain_ns INTEGER, "
      "message TEXT, advice TEXT, step_gain_ns INTEGER, step_gain_pct REAL, "
      "reason TEXT, file TEXT, line INTEGER, function TEXT, module TEXT, operator TEXT");
  for (const analysis::Finding& finding : result.findings) {
    findings.insert(finding.kind, format_ranks(finding.ranks, SIZE_MAX), finding.cause,
                    format_numbers(finding.iterations, SIZE_MAX), finding.gain_ns, finding.message,
                    finding.advice, finding.step_gain_ns, finding.step_gain_pct, finding.reason,
                    finding.where.file, finding.where.line, finding.where.function,
                    finding.where.module, finding.where.operator_name);
  }
  SqlTable quality(database, "quality", "counter TEXT, count INTEGER");
  quality.insert(std::string_view("lost_events"), result.quality.lost_events);
  quality.insert(std::string_view("missing_ranks"), result.quality.missing_ranks.size());
  for (const auto& [counter, count] : result.quality.counters) {
    quality.insert(counter, count);
  }
}

}  // namespace

void export_sqlite(const Run& run, const analysis::Options& options,
                   const std::filesystem::path& path) {
  sqlite::Database database(path, sqlite::Database::Mode::kCreate);
  database.execute("BEGIN");
  const analysis::Analysis analysis = analyse_and_export_collectives(run, options, database);
  analysis::stats::Selection selection(run, options.ranks, options.comm_pattern);
  if (!options.iterations.is_everything()) {
    selection.limit_to_iterations(analysis);
  }

  export_ranks(analysis.result, database);
  const IterationIndex iterations = export_iterations(analysis.result, database);
  add_iterations_of_collectives(iterations, database);
  export_verdicts(analysis.result, database);
  export_events(selection, analysis.clocks, iterations, database);
  database.execute(
      "CREATE INDEX calls_by_correlation ON cuda_calls (process, correlation);"
      "COMMIT");
}

}  // namespace dprof::report
