// dprof-wrap, and under other names the aggregator and the counter samplers that it starts.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "launch/cli/help.h"
#include "launch/wrap/address_limit.h"
#include "launch/wrap/aggregator_process.h"
#include "launch/wrap/gpu_counters.h"
#include "launch/wrap/host_duty.h"
#include "launch/wrap/launcher.h"
#include "launch/wrap/wrap_command.h"

namespace dprof::launch {
namespace {

/// Open MPI ends a job within two seconds of a rank's failure.
constexpr unsigned kTeardownSeconds = 3;

/// Reads "--stats ./train" as "--stats=true ./train". Every option takes a value, which is how the
/// command's own words are told apart.
void complete_bare_switches(const Command& command, std::vector<std::string>& words) {
  for (std::size_t at = 0; at < words.size() && words[at].starts_with('-') && words[at] != "--";
       ++at) {
    const auto option = std::ranges::find_if(command.options, [&](const Option& each) {
      return std::ranges::count(spellings_of(each), words[at]) > 0;
    });
    if (option == command.options.end()) {
      continue;
    }
    const bool has_value =
        at + 1 < words.size() && std::ranges::count(option->choices, words[at + 1]) > 0;
    if (option->value_name == "BOOL" && !has_value) {
      words[at] = "--" + option->name() + "=true";
    } else {
      ++at;
    }
  }
}

int wrap_main(std::vector<std::string> words) {
  // Every rank would report the same mistake. So all but the first hold their line back until the
  // launcher has had time to end them, and speak only if the mistake was theirs alone.
  const std::optional<Placement> placement = detect_placement(own_variable);
  const bool holds_back = placement && placement->rank != 0;
  static std::array<char, BUFSIZ> held;
  if (holds_back) {
    std::setvbuf(stderr, held.data(), _IOFBF, held.size());
  }
  const Command command = wrap_command();
  complete_bare_switches(command, words);
  const int status = run_command(command, command.name, words);
  if (holds_back && status != 0) {
    sleep(kTeardownSeconds);
  }
  return status;
}

}  // namespace
}  // namespace dprof::launch

int main(int count, char** words) {
  dprof::launch::economise_address_space();
  const std::vector<std::string> arguments(words + std::min(count, 1), words + count);
  if (count > 0 && words[0] == dprof::launch::kAggregatorName) {
    return dprof::launch::aggregator_main(arguments);
  }
  if (count > 0 && words[0] == dprof::launch::kCounterProcessName) {
    dprof::launch::counter_main(arguments);
  }
  if (count > 0 && words[0] == dprof::launch::kGpuCounterProcessName) {
    dprof::launch::gpu_counter_main(arguments);
  }
  return dprof::launch::wrap_main(arguments);
}
