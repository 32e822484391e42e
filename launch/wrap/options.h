// The command line of dprof-wrap, checked and in the terms of the parts that act on it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collector/host/counter_sampler.h"
#include "collector/host/cpu_sampler.h"
#include "collector/ring/handshake.h"
#include "launch/cli/command.h"
#include "launch/wrap/capture/options.h"
#include "launch/wrap/run_name.h"
#include "transport/address.h"
#include "transport/key.h"

namespace dprof::launch {

struct WrapOptions {
  std::vector<std::string> command;
  std::string program;
  RunName run_name;
  /// The run was to go in or below the working directory, and that has been deleted.
  bool has_lost_folder = false;
  bool shows_report = true;
  bool shows_stats = false;

  std::vector<transport::Address> aggregators;  ///< Empty for an embedded one.
  transport::Key key;
  std::map<std::string, std::string> job_settings;

  CaptureOptions capture;
  ring::Settings tracing;
  int python_samples_hz = 0;  ///< 0 if Python's stack is not sampled.
  ring::BacktraceThresholds backtrace_thresholds{};
  Nanos osrt_threshold_ns = 0;
  collector::CounterOptions counters;
  bool samples_gpu_counters = false;
  collector::CpuOptions cpu;
  std::map<std::string, std::string> variables;  ///< From --env-var.

  /// What was asked for and will not be done, a sentence each.
  std::vector<std::string> caveats;

  bool records_cpu() const { return cpu.any() || traces(ring::kOsSource); }
  bool traces(ring::Source source) const { return (tracing.sources & source) != 0; }
};

bool is_working_directory_deleted();

std::vector<Option> wrap_flags();
/// Throws UsageError, or InputError if the aggregator's key cannot be read.
WrapOptions wrap_options(const Arguments& arguments);

}  // namespace dprof::launch
