#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "launch/cli/running_job.h"
#include "launch/top/screen.h"
#include "launch/top/terminal.h"
#include "trace/errors.h"
#include "trace/units.h"

namespace dprof::launch {
namespace {

constexpr Nanos kTopRefresh = 500 * kMillisecond;

/// An aggregator analyses only when it has been asked, so its first answer may be old or empty.
std::string fresh_status(const transport::JobLocator& job) {
  constexpr int kMostRequests = 100;
  const std::string first = transport::request_status(job).status;
  std::string status = first;
  for (int request = 0; status == first && request < kMostRequests; ++request) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    status = transport::request_status(job).status;
  }
  if (status.empty()) {
    throw InputError("the aggregator gave no status in 10 s; try again");
  }
  return status;
}

/// Returns why it ended, or "" if the user ended it.
std::string watch_job(const transport::JobLocator& job, std::string& frame) {
  const std::string stale = transport::request_status(job).status;
  const FullScreen screen;
  FullScreen::draw("Analysing the last seconds…\n");
  while (screen.wait(kTopRefresh)) {
    try {
      if (const std::string status = transport::request_status(job).status; status != stale) {
        frame = render_top(aggregator::status_from_json(status),
                           report::Style::of_descriptor(STDOUT_FILENO), FullScreen::lines() - 1);
        FullScreen::draw(frame + "q quits");
      }
    } catch (const InputError& error) {
      return error.what();
    }
  }
  return "";
}

int run_top(const Arguments& arguments) {
  const transport::JobLocator job = job_locator(arguments);
  const report::Style style = report::Style::of_descriptor(STDOUT_FILENO);
  if (arguments.text("format") == "json") {
    fmt::print("{}\n", fresh_status(job));
  } else if (arguments.has("once") || !style.bars) {
    fmt::print("{}", render_top(aggregator::status_from_json(fresh_status(job)), style, SIZE_MAX));
  } else {
    std::string frame;
    const std::string reason = watch_job(job, frame);
    fmt::print("{}{}", frame, reason.empty() ? "" : "\n" + printable(reason) + "\n");
  }
  return 0;
}

}  // namespace

Command top_command() {
  return {
      .name = "top",
      .summary = "Watch a running job: step time, overlap, waiting and findings",
      .description =
          "Shows each rank's figures over the last few seconds, and the current findings, until "
          "q is pressed or the job ends. Without a terminal it prints one frame.",
      .operands = job_operand(),
      .options = with_job_options(
          {{"--once", "", "Print one frame with all ranks, and end."},
           {"--format", "FORMAT", "json prints one status, and ends.", {"text", "json"}, "text"}}),
      .examples = {{"dprof top train.dprof", "Watch the job that is writing train.dprof."},
                   {"dprof top train.dprof --format json", "The current figures, for a script."}},
      .run = run_top};
}

}  // namespace dprof::launch
