#include <fmt/format.h>

#include "analysis/findings/memory_findings.h"
#include "analysis/model/wording.h"
#include "report/text/sections.h"
#include "report/text/wrap.h"
#include "trace/units.h"

namespace dprof::report {
namespace {

std::string describe_failure(const analysis::Failure& failure) {
  std::string how = "was cut off";
  if (failure.ending) {
    how = failure.ending->code == kUnknown ? "was killed or called _exit"
                                           : analysis::describe_ending(*failure.ending);
  }
  std::string when;
  if (failure.iteration) {
    when = *failure.iteration == 0 ? " before it finished an iteration"
                                   : fmt::format(" in iteration {}", *failure.iteration);
  }
  if (failure.out_of_memory) {
    const std::string line = analysis::findings::describe_line(*failure.out_of_memory);
    when += ", after it ran out of GPU memory" + (line.empty() ? "" : " at " + line);
  }
  return fmt::format("Rank {} on {} {}{}.", failure.rank.value, printable(failure.host), how, when);
}

std::string describe_attempt(const analysis::AttemptSummary& attempt) {
  std::string text =
      fmt::format("{}, {} in {}. ", counted(attempt.ranks, "rank"),
                  counted(attempt.iterations, "iteration"), format_duration(attempt.duration_ns));
  if (attempt.failure) {
    text += describe_failure(*attempt.failure);
  } else if (attempt.outcome == analysis::AttemptOutcome::kFinished) {
    text += "It finished.";
  } else if (attempt.outcome == analysis::AttemptOutcome::kStopped) {
    text += "Its launcher ended it, and no rank was seen to fail.";
  } else {
    text += "It still runs, or was cut off.";
  }
  if (attempt.lost_ns) {
    text += fmt::format(" The restart lost {}.", format_duration(*attempt.lost_ns));
  }
  return text;
}

}  // namespace

std::string attempts_section(const Page& page) {
  const std::size_t room = page.room_for(6);
  std::string lines;
  int shown = 0;
  Nanos lost_ns = 0;
  std::size_t restarts_timed = 0;
  std::size_t left_out = 0;
  for (std::size_t i = 0; i < page.attempts.size(); ++i) {
    const analysis::AttemptSummary& attempt = page.attempts[i];
    shown = attempt.is_shown ? attempt.number : shown;
    lost_ns += attempt.lost_ns.value_or(0);
    restarts_timed += attempt.lost_ns ? 1 : 0;
    if (i == 0 || attempt.is_shown || page.attempts.size() - i < room) {
      lines += wrap(describe_attempt(attempt), page.style.columns,
                    fmt::format("  {}  ", attempt.number));
    } else {
      ++left_out;
    }
  }
  if (lines.empty()) {
    return "";
  }
  if (left_out > 0) {
    lines += fmt::format("  and {} more, which --all shows\n", left_out);
  }
  if (restarts_timed > 1) {
    lines +=
        fmt::format("  {} restarts lost {} in all.\n", restarts_timed, format_duration(lost_ns));
  }
  return heading(page, "Attempts",
                 fmt::format("the rest of this report is of attempt {}; --attempt picks another",
                             shown)) +
         lines;
}

}  // namespace dprof::report
