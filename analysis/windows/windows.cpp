#include "analysis/windows/windows.h"

#include <algorithm>

#include "analysis/match/match.h"

namespace dprof::analysis {
namespace {

/// For each other rank, the lender's iterations on that rank's clock.
std::vector<std::vector<LocalInterval>> lend_iterations(const std::vector<ReducedRank>& ranks,
                                                        std::size_t lender,
                                                        const clocksync::ClockModel& clocks) {
  const RankSummary& source = ranks[lender].summary;
  const clocksync::ClockFit& source_clock = clocks[source.clock];
  std::vector<std::vector<LocalInterval>> borrowed(ranks.size());
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const clocksync::ClockFit& clock = clocks[ranks[rank].summary.clock];
    for (std::size_t k = 0; rank != lender && k < source.iterations.size(); ++k) {
      const LocalInterval own = source.iterations[k].interval;
      borrowed[rank].push_back(clock.to_local(
          AlignedInterval{source_clock.to_aligned(own.start), source_clock.to_aligned(own.end)}));
    }
  }
  return borrowed;
}

}  // namespace

Windows::Windows(const Run& run, Options options, RankReader& reader, bool is_thorough, Scope scope)
    : run_(run),
      options_(std::move(options)),
      reader_(reader),
      scope_(std::move(scope)),
      clocks_(clocks_of(run)),
      cutter_(run, clocks_, {}, options_.window_events, scope_) {
  if (cutter_.is_one_window()) {
    return;
  }
  surveys_ = reader_.survey(is_thorough);
  keep_to_earlier_survey();
  agree_on_cadence();
  await_all_ranks();
  cutter_ = Cutter(run_, clocks_, surveys_, options_.window_events, scope_);
  if (cutter_.is_one_window()) {
    surveys_.clear();
    lender_.reset();
  } else if (!has_aligned_clocks()) {
    align_clocks();
  }
}

void Windows::keep_to_earlier_survey() {
  const auto ranks = processes_by_rank(run_);
  for (std::size_t index = 0; index < ranks.size(); ++index) {
    const std::optional<Rank> rank = ranks[index].front()->rank;
    if (const auto earlier = scope_.earlier.ranks.find(rank.value_or(Rank{}));
        earlier != scope_.earlier.ranks.end()) {
      keep_to(earlier->second, surveys_[index]);
    }
    lender_ = rank == scope_.earlier.lender ? index : lender_;
  }
}

void Windows::await_all_ranks() {
  for (RankSurvey& survey : surveys_) {
    survey.marked_until = scope_.awaits_all_ranks ? LocalTime::max() : survey.marked_until;
  }
}

EarlierSurvey Windows::survey() const {
  EarlierSurvey settled;
  const auto ranks = processes_by_rank(run_);
  for (std::size_t index = 0; index < surveys_.size(); ++index) {
    const Rank rank = ranks[index].front()->rank.value_or(Rank{});
    settled.ranks[rank] = surveys_[index];
    settled.lender = lender_ == index ? rank : settled.lender;
  }
  return settled;
}

/// Leaves a cadence only to the ranks that are to follow their own.
void Windows::agree_on_cadence() {
  std::vector<Repeats> repeats(surveys_.size());
  std::ranges::transform(surveys_, repeats.begin(), &RankSurvey::repeats);
  const auto is_marked = [](const RankSurvey& survey) { return survey.marker.has_value(); };
  if (std::ranges::any_of(surveys_, is_marked) || !has_aligned_clocks()) {
    lender_.reset();
  } else if (!lender_) {
    lender_ = find_lender(repeats);
  }
  if (!lender_ && are_steps(repeats)) {
    return;
  }
  const std::size_t lender_events = lender_ ? surveys_[*lender_].events_per_iteration : 0;
  for (std::size_t rank = 0; rank < surveys_.size(); ++rank) {
    if (RankSurvey& survey = surveys_[rank]; !survey.marker && lender_ != rank) {
      survey.events_per_iteration = lender_events;
      survey.cadence = Cadence{};
    }
  }
}

bool Windows::has_aligned_clocks() const {
  return std::ranges::all_of(processes_by_rank(run_), [&](const std::vector<const Process*>& rank) {
    return clocks_[main_process(rank).clock].method() != clocksync::Method::kNone;
  });
}

std::vector<ReducedRank> Windows::reduce(const WindowPlan& plan) {
  ReadRequest request{plan.slices, surveys_, options_.diagnose && !lender_};
  for (std::size_t rank = 0; lender_ && rank < request.slices.size(); ++rank) {
    if (lender_ != rank) {
      request.slices[rank].read = {LocalTime::min(), LocalTime::min()};
    }
  }
  std::vector<ReducedRank> ranks = reader_.reduce(request);

  std::optional<std::size_t> lender = lender_;
  if (surveys_.empty() && has_aligned_clocks()) {
    std::vector<Repeats> repeats(ranks.size());
    std::ranges::transform(ranks, repeats.begin(), repeats_of, &ReducedRank::summary);
    lender = find_lender(repeats);
  }
  if (!lender) {
    return ranks;
  }
  request = {plan.slices, surveys_, options_.diagnose};
  request.borrowed = lend_iterations(ranks, *lender, clocks_);
  ranks.clear();
  ranks = reader_.reduce(request);
  for (ReducedRank& rank : ranks) {
    rank.summary.iteration_source = ranks[*lender].summary.iteration_source;
  }
  std::int32_t place = 0;
  for (HostIteration& iteration : ranks[*lender].summary.iterations) {
    iteration.lenders_place = place++;
  }
  return ranks;
}

/// Clocks without probes take a pass of their own.
void Windows::align_clocks() {
  ClockAligner aligner(clocks_);
  while (!cutter_.is_done()) {
    const WindowPlan plan = cutter_.next();
    std::vector<ReducedRank> ranks = reader_.reduce({plan.slices, surveys_});
    Job job = join_ranks(run_, take_summaries(ranks), clocks_);
    job.core = plan.core;
    aligner.add(job);
    cutter_.advance(job, surveys_);
    for (RankIndex rank = 0; rank < job.ranks.size(); ++rank) {
      if (job.fit(rank).method() == clocksync::Method::kCollectives) {
        cutter_.set_clock(job.ranks[rank].clock, job.fit(rank));
      }
    }
    for (const auto& [counter, count] : job.quality) {
      clock_quality_[counter] = std::max(clock_quality_[counter], count);
    }
  }
  clocks_ = aligner.finish();
  cutter_ = Cutter(run_, clocks_, surveys_, options_.window_events, scope_);
}

void Windows::begin_reducing() {
  const auto reduce_next = [this] {
    while (true) {
      WindowPlan plan = cutter_.next();
      std::vector<ReducedRank> ranks = reduce(plan);
      if (!cutter_.widens(plan, ranks)) {
        return Reduced(std::move(plan), std::move(ranks));
      }
    }
  };
  const bool is_alone = plans_.empty() || options_.threads == 1;
  next_ = std::async(is_alone ? std::launch::deferred : std::launch::async | std::launch::deferred,
                     reduce_next);
}

const Window* Windows::next() {
  if (plans_.empty()) {
    begin_reducing();
  }
  if (!next_.valid()) {
    return nullptr;
  }
  window_.reset();
  auto [plan, ranks] = next_.get();
  Window& window = window_.emplace(run_, plan, take_summaries(ranks), surveys_, clocks_, options_);
  for (const auto& [counter, count] : clock_quality_) {
    window.job.quality[counter] = count;
  }
  number_ = plans_.size();
  plans_.push_back(std::move(plan));
  cutter_.advance(window.job, surveys_);
  if (!cutter_.is_done()) {
    begin_reducing();
  }
  window.add_graph(run_, ranks, options_);
  return &window;
}

const Window& Windows::at(std::size_t number) {
  if (window_ && number == number_) {
    return *window_;
  }
  window_.reset();
  number_ = number;
  const WindowPlan& plan = plans_.at(number);
  std::vector<ReducedRank> ranks = reduce(plan);
  Window& window = window_.emplace(run_, plan, take_summaries(ranks), surveys_, clocks_, options_);
  window.add_graph(run_, ranks, options_);
  return window;
}

Job Windows::join_across(const std::vector<std::size_t>& window_of_rank) {
  ReadRequest request{.surveys = surveys_};
  for (RankIndex rank = 0; rank < window_of_rank.size(); ++rank) {
    request.slices.push_back(plans_.at(window_of_rank[rank]).slices[rank]);
  }
  std::vector<ReducedRank> ranks = reader_.reduce(request);
  return join_ranks(run_, take_summaries(ranks), clocks_);
}

}  // namespace dprof::analysis
