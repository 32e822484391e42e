#include "launch/wrap/aggregator_process.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "aggregator/live/options.h"
#include "launch/wrap/say.h"
#include "launch/wrap/side_process.h"

namespace dprof::launch {
namespace {

// The words of its command line. The job's settings follow, each as a name and a value.
enum Word : std::uint8_t { kRunDirectory, kFolder, kReach, kJobId, kJobName, kWrappers, kSettings };

/// One that dies this often will not do better, and the wrappers spool without it.
constexpr int kMostStarts = 5;

}  // namespace

int aggregator_main(const std::vector<std::string>& words) {
  prctl(PR_SET_NAME, kAggregatorName.data());
  // Its output is a pipe to the wrapper, which it outlives.
  std::signal(SIGPIPE, SIG_IGN);
  try {
    aggregator::EmbeddedOptions options{
        .job = {words.at(kJobId), words.at(kJobName), std::stoi(words.at(kWrappers))},
        .run_directory = words.at(kRunDirectory),
        .folder = words.at(kFolder),
        .single_host = words.at(kReach) == "loopback"};
    for (std::size_t at = kSettings; at + 1 < words.size(); at += 2) {
      options.job.settings[words[at]] = words[at + 1];
    }
    options.observe = aggregator::live_observers(options.job.settings);
    aggregator::run_embedded(options);
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}

AggregatorProcess::AggregatorProcess(const aggregator::EmbeddedOptions& options)
    : words_{std::string(kAggregatorName),
             options.run_directory,
             options.folder,
             options.single_host ? "loopback" : "network",
             options.job.id,
             options.job.name,
             std::to_string(options.job.wrappers)} {
  for (const auto& [name, value] : options.job.settings) {
    words_.insert(words_.end(), {name, value});
  }
  start();
}

void AggregatorProcess::start() {
  std::array<int, 2> ends{};
  if (++starts_ > kMostStarts || pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
    output_ = transport::Descriptor();
    return;
  }
  output_ = transport::Descriptor(ends[0]);
  const transport::Descriptor far_end(ends[1]);
  // By this path even if the file has been replaced since the job began.
  start_side_process({.program = "/proc/self/exe",
                      .words = words_,
                      .attachment = Attachment::kDetached,
                      .output = far_end.get()});
}

void AggregatorProcess::keep_alive() {
  std::array<char, 1024> text{};
  const ssize_t length = read(output_.get(), text.data(), text.size());
  if (length == 0) {
    start();
  } else if (length > 0 && starts_ == 1) {
    say("the aggregator failed: " + std::string(text.data(), length));
  }
}

}  // namespace dprof::launch
