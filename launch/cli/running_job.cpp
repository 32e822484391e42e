#include "launch/cli/running_job.h"

namespace dprof::launch {

Operands job_operand() {
  return {"JOB", "The job's run directory, or the HOST:PORT of its dprof serve.", 1, 1};
}

std::vector<Option> with_job_options(std::vector<Option> own) {
  own.push_back({"--key-file", "FILE", "The key of the dprof serve at HOST:PORT."});
  own.push_back({"--job", "NAME", "Which run, if HOST:PORT serves several."});
  return own;
}

transport::JobLocator job_locator(const Arguments& arguments) {
  return {arguments.operands.at(0), arguments.text("key-file"), arguments.text("job")};
}

}  // namespace dprof::launch
