// Surveys and reduces all ranks of a run. dprof-mpi has a reader that spreads this over machines.
#pragma once

#include <vector>

#include "analysis/model/options.h"
#include "analysis/reduce/rank_graph.h"
#include "analysis/reduce/survey.h"

namespace dprof::analysis {

struct ReducedRank {
  RankSummary summary;
  RankGraph graph;  ///< Empty unless it was asked for.
};

/// The vectors have an element for each rank.
struct ReadRequest {
  std::vector<RankSlice> slices;
  std::vector<RankSurvey> surveys;  ///< Empty if the slices are the whole run.
  bool wants_graphs = false;
  /// The iterations that a rank is to take instead of its own, if any. May be empty altogether.
  std::vector<std::vector<LocalInterval>> borrowed;
};

/// The processes of each rank, by rank. Throws InputError if there is no rank.
std::vector<std::vector<const Process*>> processes_by_rank(const Run& run);

class RankReader {
 public:
  /// Reads every `stride`-th rank from the `first`. `run` must outlive it.
  RankReader(const Run& run, Options options, std::size_t first = 0, std::size_t stride = 1);
  virtual ~RankReader() = default;

  virtual std::vector<RankSurvey> survey(bool is_thorough);
  virtual std::vector<ReducedRank> reduce(const ReadRequest& request);

  /// The kernels that count as communication for their behaviour alone. The first call finds them.
  const std::vector<std::string>& waiting_kernels();
  /// Spares that search. Call it before reading.
  void keep_to_known_kernels() { waiting_kernels_.emplace(); }

 private:
  std::vector<std::vector<const Process*>> processes_;
  Options options_;
  std::vector<std::size_t> own_ranks_;
  std::optional<std::vector<std::string>> waiting_kernels_;
};

}  // namespace dprof::analysis
