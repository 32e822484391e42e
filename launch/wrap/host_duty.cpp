#include "launch/wrap/host_duty.h"

#include <fmt/format.h>
#include <unistd.h>

#include "transport/this_host.h"

namespace dprof::launch {
namespace {

constexpr Nanos kSendCountersEvery = 250 * kMillisecond;

// The words of the sampler's command line. The listed GPUs follow.
enum CounterWord : std::uint8_t { kNicsWord, kGpusWord, kFirstListedGpu };

std::vector<std::string> counter_words(const collector::CounterOptions& options) {
  std::vector<std::string> words{std::string(kCounterProcessName),
                                 options.nics ? "nics" : "no-nics",
                                 options.gpus.all ? "all-gpus" : "listed-gpus"};
  words.insert(words.end(), options.gpus.listed.begin(), options.gpus.listed.end());
  return words;
}

}  // namespace

void counter_main(const std::vector<std::string>& words) {
  WrapperLink wrapper(kCounterProcessName);
  collector::CounterSampler sampler(
      {.nics = words.at(kNicsWord) == "nics",
       .gpus = {.all = words.at(kGpusWord) == "all-gpus",
                .listed = {words.begin() + kFirstListedGpu, words.end()}}});
  for (bool last = false; !last;) {
    Batch rows;
    last = !wrapper.pause(kSendCountersEvery);
    if (last) {
      sampler.finish(rows);
    } else {
      sampler.poll(rows);
    }
    wrapper.send(rows);
  }
  // Nothing is destroyed, since a source's thread may still be inside its driver.
  _exit(0);
}

HostDuty::HostDuty(const std::string& job_id, collector::CounterOptions options,
                   transport::Sender& sender)
    : lock_(
          fmt::format("dprof-counters-{:016x}", string_id(job_id + transport::host_name()).value)),
      options_(std::move(options)),
      stream_(sender) {}

void HostDuty::attend(LocalTime now, bool is_capturing) {
  if (!sampler_ && lock_.try_to_hold(now)) {
    sampler_.emplace(counter_words(options_));
    stream_.identify(getpid(), "dprof-wrap", {ProcessRole::kHost, kUnknown, kUnknown});
  }
  if (sampler_) {
    sampler_->poll(rows_);
    send(is_capturing);
  }
}

void HostDuty::finish(bool is_capturing) {
  if (sampler_) {
    sampler_->finish(rows_);
    send(is_capturing);
    stream_.end({.time = transport::local_now(), .code = 0, .kind = EndKind::kExited});
  }
}

void HostDuty::send(bool is_capturing) {
  if (!is_capturing) {
    rows_.counters.clear();
  }
  stream_.send(rows_);
}

}  // namespace dprof::launch
