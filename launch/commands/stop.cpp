#include <fmt/format.h>

#include "launch/cli/running_job.h"
#include "trace/units.h"

namespace dprof::launch {
namespace {

int run_stop(const Arguments& arguments) {
  const auto job =
      transport::request_capture(job_locator(arguments), transport::CaptureCommand::kStop);
  fmt::print("Capture stopped for {} (wrappers connected: {}).\n", printable(job.run_directory),
             format_count(job.wrappers));
  return 0;
}

}  // namespace

Command stop_command() {
  return {.name = "stop",
          .summary = "Close the capture on all ranks of a running job",
          .description =
              "Stops recording on every rank. The job keeps running, and dprof start resumes the "
              "recording.",
          .operands = job_operand(),
          .options = with_job_options({}),
          .examples = {{"dprof stop train.dprof", "Stop by the run directory"},
                       {"dprof stop login1:7411 --job train", "Stop through a dprof serve"}},
          .run = run_stop};
}

}  // namespace dprof::launch
