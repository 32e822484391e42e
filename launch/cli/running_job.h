// How `dprof top`, `start` and `stop` are told which running job is meant.
#pragma once

#include "launch/cli/command.h"
#include "transport/client.h"

namespace dprof::launch {

/// JOB
Operands job_operand();
/// `own`, followed by the options that `job_locator` reads.
std::vector<Option> with_job_options(std::vector<Option> own);
transport::JobLocator job_locator(const Arguments& arguments);

}  // namespace dprof::launch
