#include "launch/wrap/ending.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <thread>

#include "launch/wrap/installation.h"
#include "launch/wrap/say.h"
#include "launch/wrap/side_process.h"
#include "trace/child_process.h"
#include "transport/this_host.h"

namespace dprof::launch {
namespace {

namespace fs = std::filesystem;

// These are reached only if the aggregator is away. The rest is then spooled.
constexpr Nanos kDeliveryPatience = 5 * kSecond;
/// The launcher does not end the other ranks until it has seen this one fail.
constexpr Nanos kDeliveryPatienceOnFailure = kSecond;
/// Ranks of one job end within seconds of each other, unless they have different work.
constexpr Nanos kPatienceForOtherRanks = 20 * kSecond;
/// The job's GPUs are still held while the report is computed.
constexpr Nanos kPatienceForReport = 300 * kSecond;

/// It writes to standard error itself, so as to know a terminal, and is given up if that stalls.
bool run_dprof(std::vector<std::string> words) {
  words.insert(words.begin(), "dprof");
  finish_saying();
  const pid_t pid =
      start_side_process({.program = dprof_executable(), .words = words, .output = STDERR_FILENO});
  int status = -1;
  while (pid > 0 && waitpid(pid, &status, WNOHANG) == 0) {
    if (is_standard_error_stalled()) {
      kill(pid, SIGKILL);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return status == 0;
}

std::string report_command_line(const fs::path& run) {
  return "dprof report " + shell_path(run);
}

/// A report of part of the job is shown, but not saved as if it were the whole.
bool show_report(const fs::path& run, bool is_whole) {
  std::vector<std::string> words{"report", run, "--quick"};
  if (is_whole) {
    words.insert(words.end(), {"--save", run / kSavedReport});
  }
  return run_dprof(words);
}

/// Of this host's wrappers, which need not include its first rank. An old mark is another job's.
bool is_first_to_tell(const fs::path& spool) {
  const fs::path mark = spool / (".told-" + transport::host_name());
  std::error_code error;
  const auto marked = fs::last_write_time(mark, error);
  if (!error && marked < fs::file_time_type::clock::now() - std::chrono::minutes(1)) {
    fs::remove(mark, error);
  }
  return fs::create_directory(mark, error) || error;
}

void show_results(const WrapOptions& options, const fs::path& run, bool is_whole) {
  if (!is_whole) {
    say("some ranks are still running, or were started without dprof-wrap");
  }
  const bool was_shown = options.shows_report && show_report(run, is_whole);
  if (options.shows_stats) {
    run_dprof({"stats", run});
  }
  say(was_shown ? fmt::format("the run is in {0}; explore it with: dprof view {0}", shell_path(run))
                : "for the report, run: " + report_command_line(run));
}

}  // namespace

Nanos time_to_conclude(bool is_in_haste) {
  const Nanos delivery = 2 * kDeliveryPatience;
  return is_in_haste ? delivery : delivery + kPatienceForOtherRanks + kPatienceForReport;
}

void conclude(const WrapOptions& options, const Membership& membership, const Aftermath& aftermath,
              transport::Sender& sender) {
  const Outcome& outcome = aftermath.outcome;
  const bool is_clean = outcome.wait_status == 0 && !outcome.interrupted;
  const transport::Delivery delivery = sender.finish(
      is_clean || membership.is_alone() ? kDeliveryPatience : kDeliveryPatienceOnFailure);
  // Where no aggregator was ever found, a host's wrappers all have the same to say.
  const auto is_news = [&] {
    return !delivery.run_directory.empty() ||
           (delivery.spool.empty() ? membership.is_first_on_host
                                   : is_first_to_tell(delivery.spool));
  };
  if (!delivery.problem.empty() && is_news()) {
    say(delivery.problem);
  }

  const fs::path& run = aftermath.claimed.empty() ? delivery.run_directory : aftermath.claimed;
  // The rank that fails first may be the only one that gets to say anything.
  const bool crashed = WIFSIGNALED(outcome.wait_status) && !aftermath.killed_by_option;
  if (run.empty() || !(membership.leads() || (crashed && !outcome.interrupted))) {
    return;
  }
  const std::string command = report_command_line(run);
  if (delivery.run_is_removed ||
      (!aftermath.claimed.empty() && !holds_job(run, membership.job_id))) {
    say(shell_path(run) + " was removed while the job ran, so there is no report");
    return;
  }
  const bool is_idle = !aftermath.had_work && !options.records_cpu();
  if (is_idle && !crashed) {
    say(fmt::format("no CUDA, NCCL, MPI or NVTX call of {} was captured{}", options.program,
                    membership.is_alone()
                        ? "; " + shell_path(run) + " holds only the host's counters"
                        : " on rank 0"));
  }
  if (is_idle && !crashed && membership.is_alone()) {
    return;
  }
  if (options.aggregators.size() > 1) {
    say(fmt::format(
        "each of the {} aggregators has a shard of the run; for the report, run: {} SHARD...",
        options.aggregators.size(), command));
  } else if (!holds_job(run, membership.job_id)) {
    say("the run is on the aggregator's host; for the report, run there: " + command);
  } else if (outcome.interrupted || crashed || (!is_clean && !membership.is_alone())) {
    say("for a report of what was recorded, run: " + command);
  } else {
    // Even with no report to print: Slurm ends a host's aggregator along with its last task.
    // A wrapper that is alone waits only for the last eviction, if its aggregator is there.
    const bool waits = !membership.is_alone() || delivery.problem.empty();
    const bool has_ended = waits && sender.wait_for_job(kPatienceForOtherRanks);
    show_results(options, run, has_ended || membership.is_alone());
  }
}

std::string shell_path(const fs::path& path) {
  std::error_code error;
  const fs::path relative = path.lexically_relative(fs::current_path(error));
  std::string text = relative.empty() || *relative.begin() == ".." ? path : relative;
  if (text.starts_with('-')) {
    text.insert(0, "./");
  }
  return shell_word(text);
}

}  // namespace dprof::launch
