// Completes each row's figures in one window with its waiting and transfer.
#pragma once

#include <array>

#include "analysis/iterations/numbering.h"

namespace dprof::analysis {

struct WindowFigures {
  std::vector<Row> rows;              ///< Their totals are those of the core.
  std::vector<Iteration> iterations;  ///< Those that the window counts.
};

WindowFigures measure_window(const Job& job, const Numbering& numbering, unsigned threads);

Figures figures_of(const IterationSummary& summary);

/// Sums figures, each over those that measured it.
class FigureSum {
 public:
  void add(const Figures& figures);
  void add(const FigureSum& other);
  Figures total() const { return divided(false); }
  Figures mean() const { return divided(true); }

 private:
  static constexpr std::array kLengths{
      &Figures::span_ns,           &Figures::compute_ns,      &Figures::comm_ns,
      &Figures::overlap_ns,        &Figures::exposed_comm_ns, &Figures::exposed_memory_ns,
      &Figures::idle_ns,           &Figures::transfer_ns,     &Figures::wait_ns,
      &Figures::unmatched_comm_ns, &Figures::mpi_ns};

  Figures divided(bool by_count) const;

  std::array<__int128_t, kLengths.size()> sums_{};  // Weeks times thousands of ranks.
  std::array<std::int64_t, kLengths.size()> counts_{};
};

/// Each row's totals over the windows so far.
class RowTotals {
 public:
  void add(const Job& job, const std::vector<Row>& rows);
  std::vector<Row> rows() const;

 private:
  std::vector<Row> rows_;
  std::vector<FigureSum> sums_;
  std::vector<std::optional<LocalTime>> last_work_ends_;
};

}  // namespace dprof::analysis
