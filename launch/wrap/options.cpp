#include "launch/wrap/options.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <sstream>

#include "collector/host/system.h"
#include "launch/cli/live_options.h"
#include "launch/wrap/nsys_flags.h"
#include "trace/errors.h"

namespace dprof::launch {
namespace {

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) {
    parts.push_back(part);
  }
  return parts;
}

bool is_among(const std::string& word, const std::string& words) {
  const std::vector<std::string> list = split(words, ' ');
  return std::ranges::find(list, word) != list.end();
}

void read_traces(const Arguments& arguments, WrapOptions& options) {
  const std::map<std::string, std::uint32_t> sources{{"cuda", ring::kCudaSource},
                                                     {"cuda-hw", ring::kCudaSource},
                                                     {"nvtx", ring::kNvtxSource},
                                                     {"nccl", ring::kNcclSource},
                                                     {"mpi", ring::kMpiSource},
                                                     {"osrt", ring::kOsSource},
                                                     {"none", 0}};
  const std::string only_in_nsys =
      "cublas cublas-verbose cusolver cusolver-verbose cusparse cusparse-verbose oshmem ucx cudnn "
      "opengl opengl-annotations openacc openmp nvvideo vulkan vulkan-annotations python-gil gds";
  options.tracing.sources = 0;
  for (const std::string& name : split(arguments.text("trace") + ",", ',')) {
    if (sources.contains(name)) {
      options.tracing.sources |= sources.at(name);
    } else if (is_among(name, only_in_nsys)) {
      options.caveats.push_back(
          fmt::format("Nsight Systems' -t {} is ignored: dprof does not trace it", name));
    } else {
      throw UsageError(
          fmt::format("--trace: '{}' is not one of cuda, nvtx, nccl, mpi, osrt, none", name));
    }
  }
  if (arguments.text("python") == "true" &&
      (arguments.has("python") || options.tracing.sources != 0)) {
    options.tracing.sources |= ring::kPythonSource;
  }
}

void read_nccl_trace(const Arguments& arguments, ring::Settings& tracing) {
  const std::string always_recorded =
      "default api api-coll api-group api-p2p coll group gpu kernel-launch p2p rt ce-coll ce-sync "
      "ce-batch";
  for (const std::string& name : split(arguments.text("nccl-trace") + ",", ',')) {
    if (name == "none") {
      tracing.sources &= ~std::uint32_t{ring::kNcclSource};
      return;
    }
    if (name == "proxy-step" || name == "all") {
      tracing.nccl_depth = ring::NcclDepth::kProxySteps;
    } else if (name == "proxy-op") {
      tracing.nccl_depth = std::max(tracing.nccl_depth, ring::NcclDepth::kProxyOps);
    } else if (!is_among(name, always_recorded)) {
      throw UsageError(fmt::format(
          "--nccl-trace: '{}' is not one of default, proxy-op, proxy-step, all, none", name));
    }
  }
  if (arguments.has("nccl-trace")) {
    tracing.sources |= ring::kNcclSource;
  }
}

/// "all", or kinds of calls, each with the least length in ns if it has one: "sync:5000,memory".
void read_backtraces(const std::string& list, WrapOptions& options) {
  const std::map<std::string, ring::CallClass> classes{{"kernel", ring::kKernelCall},
                                                       {"memory", ring::kMemoryCall},
                                                       {"sync", ring::kSyncCall},
                                                       {"other", ring::kOtherCall}};
  options.backtrace_thresholds.fill(std::numeric_limits<Nanos>::max());
  for (const std::string& part : split(list + ",", ',')) {
    const std::size_t colon = part.find(':');
    const std::string kind = part.substr(0, colon);
    const std::optional<std::uint64_t> least_ns =
        colon == std::string::npos ? 0 : collector::parse_unsigned(part.substr(colon + 1));
    if (!classes.contains(kind) && !is_among(kind, "all true none false")) {
      throw UsageError(fmt::format(
          "--cudabacktrace: '{}' is not one of all, kernel, memory, sync, other, none", part));
    }
    if (!least_ns || *least_ns > 3600 * kSecond) {
      throw UsageError(
          fmt::format("--cudabacktrace: '{}' needs a number of nanoseconds after the colon", part));
    }
    for (const auto& [name, index] : classes) {
      if (kind == name || is_among(kind, "all true")) {
        options.backtrace_thresholds[index] = static_cast<Nanos>(*least_ns);
        options.tracing.backtraces = true;
      }
    }
  }
}

void read_cuda_detail(const Arguments& arguments, WrapOptions& options) {
  const std::string graphs = arguments.text("cuda-graph-trace");
  options.tracing.whole_graphs = graphs.starts_with("graph");
  if (graphs.ends_with("host-and-device")) {
    options.caveats.emplace_back("CUDA graphs that the device launches are not traced");
  }
  read_backtraces(arguments.text("cudabacktrace"), options);
}

void read_host_sources(const Arguments& arguments, WrapOptions& options) {
  options.counters.nics = arguments.text("nic-metrics") == "true";
  options.counters.gpus = collector::GpuChoice::parse(arguments.text("gpu-metrics-devices"));
  options.samples_gpu_counters = arguments.text("gpu-counters") == "true";
  options.cpu.stacks = arguments.text("sample") != "none";
  // Where a thread was means little without whether it ran, so one brings the other, as in nsys.
  options.cpu.thread_states =
      arguments.has("cpuctxsw") ? arguments.text("cpuctxsw") != "none" : options.cpu.stacks;
  options.cpu.frequency_hz = static_cast<int>(arguments.integer(
      "sampling-frequency", collector::CpuOptions::kLowestHz, collector::CpuOptions::kHighestHz));
  if (options.traces(ring::kPythonSource) && arguments.text("python-sampling") == "true") {
    options.python_samples_hz =
        static_cast<int>(arguments.integer("python-sampling-frequency", 1, 2000));
  }
  options.osrt_threshold_ns = arguments.integer("osrt-threshold", 0, 3600 * kSecond);
  if (arguments.text("sample") == "system-wide" || arguments.text("cpuctxsw") == "system-wide") {
    options.caveats.emplace_back("system-wide is taken as process-tree: only the job is sampled");
  }
  if (arguments.has("sampling-frequency") && !options.cpu.stacks) {
    options.caveats.emplace_back(
        "--sampling-frequency has no effect without --sample process-tree");
  }
  if (arguments.has("osrt-threshold") && !options.traces(ring::kOsSource)) {
    options.caveats.emplace_back("--osrt-threshold has no effect unless -t includes osrt");
  }
}

void read_variables(const Arguments& arguments, WrapOptions& options) {
  for (const std::string& list : arguments.all("env-var")) {
    std::string name;
    for (const std::string& part : split(list, ',')) {
      const std::size_t equals = part.find('=');
      if (equals != std::string::npos && equals > 0) {
        name = part.substr(0, equals);
        options.variables[name] = part.substr(equals + 1);
      } else if (!name.empty()) {
        options.variables[name] += "," + part;
      } else {
        throw UsageError(fmt::format("--env-var: '{}' is not of the form NAME=VALUE", list));
      }
    }
  }
}

void read_aggregator(const Arguments& arguments, WrapOptions& options) {
  options.job_settings = live_settings(arguments);
  if (arguments.has("aggregator")) {
    options.aggregators = transport::parse_addresses(arguments.text("aggregator"), "--aggregator");
    options.key = transport::load_key(arguments.text("key-file"));
  } else if (arguments.has("key-file")) {
    throw UsageError("--key-file is for the 'dprof serve' that --aggregator names");
  }
}

void require_trigger_source(const WrapOptions& options) {
  if (options.capture.trigger == Trigger::kProfilerApi && !options.traces(ring::kCudaSource)) {
    throw UsageError("-c cudaProfilerApi needs CUDA tracing; add cuda to -t");
  }
  if (options.capture.trigger == Trigger::kNvtxRange && !options.traces(ring::kNvtxSource)) {
    throw UsageError("-c nvtx needs NVTX tracing; add nvtx to -t");
  }
}

std::string default_pattern(const std::string& program) {
  std::string pattern;
  for (const char c : program) {
    pattern.append(c == '%' ? 2 : 1, c);
  }
  return pattern + ".dprof";
}

std::vector<Option> output_flags() {
  return {
      {"-o,--output", "DIR",
       "The run directory (default: PROGRAM.dprof). %q{VAR}, %h, %p and %n stand for a variable, "
       "the "
       "host, the command's pid and the first free number, as rank 0 sees them"},
      {"-f,--force-overwrite",
       "BOOL",
       "Replace an earlier run instead of taking the next free name",
       {"true", "false"},
       "false"},
      {"--report",
       "BOOL",
       "Print and save the report when the job ends",
       {"true", "false"},
       "true"},
      {"--stats", "BOOL", "Print 'dprof stats' when the job ends", {"true", "false"}, "false"},
      {"--aggregator", "HOST:PORT",
       "Send to this 'dprof serve', or to several with commas, instead of starting an aggregator"},
      {"--key-file", "FILE",
       "Its key, if not in $DPROF_KEY, $DPROF_KEY_FILE or ~/.config/dprof/key"},
      {.flags = "-e,--env-var",
       .value_name = "A=B,C=D",
       .help = "Set variables for the command",
       .repeatable = true},
  };
}

std::vector<Option> source_flags() {
  return {
      {"-t,--trace",
       "LIST",
       "What to trace, of cuda, nvtx, nccl, mpi and osrt, or none",
       {},
       "cuda,nvtx,nccl,mpi"},
      {"--nccl-trace",
       "LIST",
       "Add NCCL's network transfers with proxy-op, or proxy-step for each step",
       {},
       "default"},
      {"--cuda-graph-trace",
       "UNIT",
       "Record each node of a CUDA graph, or each launch as a whole",
       {"node", "graph", "node:host-only", "graph:host-only", "node:host-and-device",
        "graph:host-and-device"},
       "node"},
      {"--cudabacktrace",
       "CALLS",
       "Record the stack of CUDA calls: all, none, or any of kernel, memory, sync and other. "
       "sync:5000 takes those that last 5000 ns or more",
       {},
       "none"},
      {"--python",
       "BOOL",
       "Record Python's stacks and garbage collection, and PyTorch's phases, modules and operators",
       {"true", "false"},
       "true"},
      {"--python-sampling", "BOOL", "Sample each rank's Python stack", {"true", "false"}, "true"},
      {"--python-sampling-frequency", "HZ", "Samples of the Python stack a second", {}, "200"},
      {.flags = "-s,--sample",
       .value_name = "SCOPE",
       .help = "Sample native CPU stacks too; alone, it means process-tree",
       .choices = {"process-tree", "cpu", "system-wide", "none"},
       .default_value = "none",
       .value_when_alone = "process-tree"},
      {"--sampling-frequency",
       "HZ",
       "Stack samples a second, for each running thread",
       {},
       std::to_string(collector::CpuOptions().frequency_hz)},
      {"--cpuctxsw",
       "SCOPE",
       "Record when threads run, wait or are descheduled; on with --sample",
       {"process-tree", "system-wide", "none"}},
      {"--osrt-threshold", "NS", "The shortest OS call that -t osrt records", {}, "1000"},
      {"--gpu-metrics-devices",
       "GPUS",
       "Whose metrics and links to sample: all, cuda-visible, none or 0,2",
       {},
       "all"},
      {"--gpu-counters",
       "BOOL",
       "Sample each kernel's occupancy, tensor and memory activity; needs the driver's permission",
       {"true", "false"},
       "false"},
      {"--nic-metrics", "BOOL", "Sample the host's network counters", {"true", "false"}, "true"},
  };
}

}  // namespace

std::vector<Option> wrap_flags() {
  std::vector<Option> flags;
  for (const std::vector<Option>& group :
       {output_flags(), source_flags(), capture_flags(), live_options(), lacking_nsys_flags()}) {
    flags.insert(flags.end(), group.begin(), group.end());
  }
  return flags;
}

bool is_working_directory_deleted() {
  std::error_code error;
  return std::filesystem::current_path(error).empty();
}

WrapOptions wrap_options(const Arguments& arguments) {
  const std::string program = program_name(arguments.operands);
  const std::string pattern =
      arguments.has("output") ? arguments.text("output") : default_pattern(program);
  // A deleted directory has no path but the one under /proc, where nothing can be created.
  const bool has_lost_folder = !pattern.starts_with('/') && is_working_directory_deleted();
  WrapOptions options{.command = arguments.operands,
                      .program = program,
                      .run_name = {has_lost_folder ? "/proc/self/cwd/" + pattern : pattern,
                                   arguments.text("force-overwrite") == "true"},
                      .has_lost_folder = has_lost_folder,
                      .shows_report = arguments.text("report") == "true",
                      .shows_stats = arguments.text("stats") == "true",
                      .capture = capture_options(arguments),
                      .caveats = describe_lacking_flags(arguments)};
  read_traces(arguments, options);
  read_nccl_trace(arguments, options.tracing);
  read_cuda_detail(arguments, options);
  read_host_sources(arguments, options);
  read_variables(arguments, options);
  read_aggregator(arguments, options);
  require_trigger_source(options);
  return options;
}

}  // namespace dprof::launch
