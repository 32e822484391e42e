#include "launch/wrap/nsys_flags.h"

#include <fmt/format.h>

#include <sstream>

namespace dprof::launch {
namespace {

struct LackingFlags {
  const char* flags;  ///< With spaces between them. Each takes a value.
  const char* instead;
};

constexpr LackingFlags kLacking[] = {
    {"-b,--backtrace --samples-per-backtrace --debug-symbols --resolve-symbols",
     "--sample records symbolised stacks"},
    {"--sampling-period", "use --sampling-frequency"},
    {"--python-backtrace --python-functions-trace",
     "Python's stack is sampled, and --cudabacktrace includes Python frames"},
    {"--pytorch --dask", "PyTorch's phases and operators are recorded unless --python is false"},
    {"--export", "run 'dprof export' or 'dprof timeline' on the run"},
    {"--gpu-metrics-frequency --gpu-metrics-set",
     "--gpu-counters samples the counters of each kernel"},
    {"--mpi-impl", "dprof finds out which MPI the program uses"},
    {"--cuda-flush-interval --flush-on-cudaprofilerstop", "records are flushed continuously"},
    {"--cuda-event-trace --cuda-trace-all-apis",
     "the CUDA calls that launch, copy, allocate or wait are always recorded"},
    {"--trace-fork-before-exec --wait -x,--stop-on-exit",
     "every process below the command is recorded until the command ends"},
    {"-w,--show-output", "the command's output is never captured"},
    {"-n,--inherit-environment", "the command inherits the environment; use env -i to clear it"},
    {"--session-new", "'dprof start' and 'dprof stop' find a job by its run directory"},
    {"--nvtx-domain-include --nvtx-domain-exclude", "all NVTX domains are recorded"},
    {"--ib-net-info-devices --ib-net-info-files --ib-net-info-output "
     "--ib-switch-congestion-device --ib-switch-congestion-nic-device "
     "--ib-switch-congestion-percent --ib-switch-congestion-threshold-high "
     "--ib-switch-metrics-device --ib-switch-metrics-nic-device",
     "--nic-metrics samples each host's own ports"},
    {"--command-file --cpu-core-events --cpu-socket-events --cuda-memory-usage "
     "--cuda-um-cpu-page-faults --cuda-um-gpu-page-faults --duration-frames --enable "
     "--event-sample --event-sampling-frequency --event-sampling-interval --ftrace "
     "--ftrace-keep-user-config --gpu-video-device --gpuctxsw --hotkey-capture "
     "--opengl-gpu-workload --os-events --osrt-backtrace-stack-size --osrt-backtrace-threshold "
     "--osrt-file-access --run-as --start-frame-index --storage-metrics --syscall "
     "--vulkan-gpu-workload",
     "dprof has nothing like it"},
};

}  // namespace

std::vector<Option> lacking_nsys_flags() {
  std::vector<Option> options;
  for (const LackingFlags& group : kLacking) {
    std::istringstream list(group.flags);
    for (std::string flags; list >> flags;) {
      options.push_back(
          {.flags = flags, .value_name = "VALUE", .help = group.instead, .hidden = true});
    }
  }
  return options;
}

std::vector<std::string> describe_lacking_flags(const Arguments& arguments) {
  std::vector<std::string> sentences;
  for (const Option& option : lacking_nsys_flags()) {
    if (arguments.has(option.name())) {
      sentences.push_back(
          fmt::format("Nsight Systems' --{} is ignored: {}", option.name(), option.help));
    }
  }
  return sentences;
}

}  // namespace dprof::launch
