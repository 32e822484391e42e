// The tables of `dprof stats` as text, CSV and JSON.
#pragma once

#include <iosfwd>
#include <span>

#include "analysis/stats/reports.h"
#include "report/text/style.h"

namespace dprof::report {

struct ComputedReport {
  const analysis::stats::StatsReport* report;
  analysis::stats::StatsTable table;
};

/// Cuts long names short, and shows at most `most_rows` of each table.
void write_stats_text(std::span<const ComputedReport> reports, std::size_t most_rows,
                      const Style& style, std::ostream& out);

/// With `named`, each table follows a line with its report's name.
void write_stats_csv(std::span<const ComputedReport> reports, bool named, std::ostream& out);

/// A table is an array of objects keyed by column. With `named`, an object holds them by report.
void write_stats_json(std::span<const ComputedReport> reports, bool named, std::ostream& out);

}  // namespace dprof::report
