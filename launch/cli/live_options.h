// The options that `dprof-wrap` and `dprof serve` pass on to an aggregator's live observers.
#pragma once

#include "aggregator/live/options.h"
#include "launch/cli/command.h"

namespace dprof::launch {

/// --max-size, --hang-timeout, --iteration and --prometheus.
std::vector<Option> live_options();

/// Those of them that were given. Throws UsageError for a bad value.
aggregator::LiveSettings live_settings(const Arguments& arguments);

}  // namespace dprof::launch
