#include "analysis/reduce/rank_reader.h"

#include "analysis/reduce/kernel_classifier.h"
#include "analysis/reduce/waiting_kernels.h"
#include "trace/errors.h"
#include "trace/parallel.h"

namespace dprof::analysis {
namespace {

/// The waits for Gloo are inferred, and in a run of one rank no peer bears them out.
void drop_figures_of_gloo(RowSummary& row) {
  if (row.from_mpi && row.totals.busy.mpi_ns == kUnknown) {
    row = {.iterations = std::move(row.iterations)};
    for (BusyInterval& share : row.iterations) {
      share = {share.interval, {.span_ns = share.interval.length()}};
    }
  }
}

}  // namespace

std::vector<std::vector<const Process*>> processes_by_rank(const Run& run) {
  std::map<Rank, std::vector<const Process*>> by_rank;
  for (const Process& process : run.processes) {
    if (process.rank &&
        (process.role == ProcessRole::kRank || process.role == ProcessRole::kHelper)) {
      by_rank[*process.rank].push_back(&process);
    }
  }
  if (by_rank.empty()) {
    throw InputError(printable(run.name) +
                     ": holds no traced process; if the job has only just started, try again");
  }
  std::vector<std::vector<const Process*>> ranks;
  ranks.reserve(by_rank.size());
  for (auto& [rank, processes] : by_rank) {
    ranks.push_back(std::move(processes));
  }
  return ranks;
}

RankReader::RankReader(const Run& run, Options options, std::size_t first, std::size_t stride)
    : processes_(processes_by_rank(run)), options_(std::move(options)) {
  for (std::size_t rank = first; rank < processes_.size(); rank += stride) {
    own_ranks_.push_back(rank);
  }
}

const std::vector<std::string>& RankReader::waiting_kernels() {
  if (!waiting_kernels_) {
    waiting_kernels_ = find_waiting_kernels(processes_, options_);
    for (const std::string& name : *waiting_kernels_) {
      options_.comm_pattern += (options_.comm_pattern.empty() ? "" : "|") + pattern_for(name);
    }
  }
  return *waiting_kernels_;
}

std::vector<RankSurvey> RankReader::survey(bool is_thorough) {
  waiting_kernels();
  std::vector<RankSurvey> surveys(own_ranks_.size());
  const auto survey_one = [&](std::size_t i) {
    surveys[i] = survey_rank(processes_[own_ranks_[i]], options_, is_thorough);
  };
  parallel_for(surveys.size(), survey_one, options_.threads);
  return surveys;
}

std::vector<ReducedRank> RankReader::reduce(const ReadRequest& request) {
  waiting_kernels();
  std::vector<ReducedRank> ranks(own_ranks_.size());
  const auto reduce_one = [&](std::size_t i) {
    const std::size_t rank = own_ranks_[i];
    RankReducer graph;
    ranks[i].summary = reduce_rank(
        processes_[rank], request.slices[rank],
        request.surveys.empty() ? nullptr : &request.surveys[rank], options_,
        request.wants_graphs ? &graph : nullptr,
        request.borrowed.empty() ? std::span<const LocalInterval>() : request.borrowed[rank]);
    if (processes_.size() == 1) {
      drop_figures_of_gloo(ranks[i].summary.rows.front());
    }
    if (request.wants_graphs) {
      ranks[i].graph = graph.finish(ranks[i].summary);
    }
  };
  parallel_for(ranks.size(), reduce_one, options_.threads);
  return ranks;
}

}  // namespace dprof::analysis
