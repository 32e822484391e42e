#include <fmt/format.h>

#include "launch/cli/running_job.h"
#include "trace/units.h"

namespace dprof::launch {
namespace {

int run_start(const Arguments& arguments) {
  const auto job =
      transport::request_capture(job_locator(arguments), transport::CaptureCommand::kStart);
  fmt::print("Capture started for {} (wrappers connected: {}).\n", printable(job.run_directory),
             format_count(job.wrappers));
  return 0;
}

}  // namespace

Command start_command() {
  return {.name = "start",
          .summary = "Open a capture on all ranks of a running job",
          .description =
              "Starts recording on every rank, including ranks that connect later. Use it on a job "
              "that was launched with dprof-wrap --start-later true, or after dprof stop.",
          .operands = job_operand(),
          .options = with_job_options({}),
          .examples = {{"dprof start train.dprof", "Start by the run directory"},
                       {"dprof start login1:7411 --job train", "Start through a dprof serve"}},
          .run = run_start};
}

}  // namespace dprof::launch
