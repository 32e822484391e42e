#include "launch/cli/live_options.h"

#include "launch/cli/inputs.h"

namespace dprof::launch {

std::vector<Option> live_options() {
  return {
      {"--max-size", "SIZE",
       "Keep the run under this size, such as 10G. The oldest events are evicted, and each "
       "iteration keeps its figures. The default is half of the disk's free space."},
      hang_timeout_option(),
      iteration_option(),
      {"--prometheus", "[HOST:]PORT",
       "Serve live figures at /metrics, on loopback unless HOST is given."},
  };
}

aggregator::LiveSettings live_settings(const Arguments& arguments) {
  aggregator::LiveSettings settings;
  for (const Option& option : live_options()) {
    if (arguments.has(option.name())) {
      settings[option.name()] = arguments.text(option.name());
    }
  }
  aggregator::LiveOptions::parse(settings);
  return settings;
}

}  // namespace dprof::launch
