#include "launch/cli/inputs.h"

#include <fmt/format.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "analysis/history/past.h"
#include "trace/attempts.h"
#include "trace/errors.h"
#include "trace/import/import.h"
#include "trace/run_directory.h"

namespace dprof::launch {
namespace {

namespace fs = std::filesystem;

/// Draws on standard error if that is a terminal, once the work has lasted long enough to notice.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { std::fputs(drawn_ ? "\r\x1b[K" : "", stderr); }

  void show(std::uint64_t done, std::uint64_t total) {
    constexpr std::uint64_t kCells = 30;
    if (!on_terminal_ || total == 0 || Clock::now() < next_draw_) {
      return;
    }
    next_draw_ = Clock::now() + std::chrono::milliseconds(100);
    drawn_ = true;
    done = std::min(done, total);
    fmt::print(stderr, "\r\x1b[KImporting [{:<{}}] {:3}% of {}",
               std::string(done * kCells / total, '#'), kCells, 100 * done / total,
               format_bytes(static_cast<std::int64_t>(total)));
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  bool drawn_ = false;
  Clock::time_point next_draw_ = Clock::now() + std::chrono::milliseconds(300);
};

Run import_with_progress(const std::vector<fs::path>& paths, const Arguments& arguments) {
  ProgressBar bar;
  import::Options options;
  options.rank_assignments = arguments.all("assign-ranks");
  options.on_progress = [&](std::uint64_t done, std::uint64_t total) { bar.show(done, total); };
  return import::import_traces(paths, options);
}

bool is_part_of(const fs::path& file, const fs::path& input, const Run& run) {
  std::error_code absent;
  if (!fs::is_regular_file(file, absent)) {
    return false;
  }
  const fs::path inner = fs::canonical(fs::absolute(file).parent_path(), absent)
                             .lexically_relative(fs::canonical(input, absent));
  if (inner.empty() || *inner.begin() == "..") {
    return fs::equivalent(file, input, absent);
  }
  const std::string name = file.filename();
  return is_run_directory(input) ? is_run_file(file)
                                 : std::ranges::count(run.processes, name, &Process::program) > 0;
}

/// An Nsight Systems export has the same extension as ours, so the mistake is an easy one.
void refuse_to_replace(const std::vector<std::string>& inputs, const Run& run,
                       const Arguments& arguments) {
  for (const char* option : {"output", "save"}) {
    for (const std::string& input : inputs) {
      if (arguments.has(option) && is_part_of(arguments.text(option), input, run)) {
        throw UsageError(fmt::format("--{} {} is also an input; choose another name", option,
                                     arguments.text(option)));
      }
    }
  }
}

}  // namespace

Operands input_operands() {
  return {"INPUT",
          "A run directory; files of PyTorch's, JAX's or TensorFlow's profiler or of Nsight "
          "Systems; PyTorch's flight-recorder dumps; or a folder of such files.",
          1, kAnyNumber};
}

Option iteration_option() {
  return {"--iteration", "NAME",
          "Which range or call marks an iteration, if dprof picks the wrong one: a name as 'dprof "
          "stats' prints it, a pattern such as 'step *', or none."};
}

Option hang_timeout_option() {
  return {"--hang-timeout", "TIME",
          "Report a hang after this long without progress. The default is 5 s or 10 median steps, "
          "whichever is longer."};
}

std::vector<Option> with_input_options(std::vector<Option> own) {
  own.push_back({.flags = "--assign-ranks",
                 .value_name = "FILE=RANK",
                 .help = "Give an imported file its rank, or 'order' to number the files by name.",
                 .repeatable = true});
  return own;
}

std::vector<Option> with_analysis_options(std::vector<Option> own) {
  own.push_back({"--ranks", "LIST", "Show only these ranks, such as 0-3,7."});
  own.push_back({"--iterations", "LIST", "Show only these iterations, counted from 0: 5-9."});
  own.push_back(
      {"--attempt", "N",
       "Which attempt of a restarted job to read, counted from 0. The default is the last."});
  own.push_back(iteration_option());
  own.push_back({"--comm-pattern", "REGEX", "Count kernels whose names match as communication."});
  own.push_back(hang_timeout_option());
  return with_input_options(std::move(own));
}

void prepare_heap_for_analysis() {
  // Small blocks are freed by the million between windows, which costs less without fast bins.
  mallopt(M_MXFAST, 0);
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
}

Run open_inputs(const std::vector<std::string>& paths, const Arguments& arguments) {
  prepare_heap_for_analysis();
  // Version 1.0 kept what exceeded this in a file. It is still checked, but nothing needs it.
  if (const char* size = std::getenv("DPROF_SPILL_ABOVE")) {
    parse_bytes(size, "DPROF_SPILL_ABOVE");
  }
  std::vector<fs::path> runs;
  std::vector<fs::path> foreign;
  for (const std::string& path : paths) {
    std::error_code error;
    if (!fs::exists(path, error)) {
      throw InputError(
          fmt::format("{}: {}; give a run directory, PyTorch, JAX or Nsight traces, or "
                      "flight-recorder dumps",
                      path, error ? error.message() : "no such file or folder"));
    }
    (is_run_directory(path) ? runs : foreign).emplace_back(path);
  }
  if (!runs.empty() && !foreign.empty()) {
    throw InputError(fmt::format("{} is a run directory and {} is not; give one job at a time",
                                 runs[0].string(), foreign[0].string()));
  }
  if (!runs.empty() && arguments.has("assign-ranks")) {
    throw UsageError("--assign-ranks is for imported files; a run directory has its ranks");
  }
  const bool is_quick = arguments.has("quick") && runs.size() == 1;
  Run run = runs.empty() ? import_with_progress(foreign, arguments)
                         : open_run_directories(
                               runs, is_quick ? analysis::newest_part_of(runs[0]) : RunPart{});
  if (arguments.has("attempt")) {
    run = select_attempt(run, static_cast<int>(arguments.integer("attempt", 0, INT32_MAX)));
  }
  refuse_to_replace(paths, run, arguments);
  for (const std::string& warning : run.warnings) {
    fmt::print(stderr, "dprof: warning: {}\n", printable(warning));
  }
  return run;
}

analysis::Options analysis_options(const Arguments& arguments) {
  analysis::Options options;
  options.iteration_range = arguments.text("iteration");
  options.comm_pattern = arguments.text("comm-pattern");
  options.what_ifs = arguments.all("what-if");
  options.is_quick = arguments.has("quick");
  if (const char* text = std::getenv("DPROF_WINDOW_EVENTS")) {
    constexpr std::size_t kFewestEvents = 1000;
    const std::string_view number = text;
    const auto [end, error] = std::from_chars(number.begin(), number.end(), options.window_events);
    if (error != std::errc() || end != number.end() || options.window_events < kFewestEvents) {
      throw UsageError(fmt::format("DPROF_WINDOW_EVENTS: '{}' is not a number of {} or more",
                                   printable(number), kFewestEvents));
    }
  }
  if (arguments.has("ranks")) {
    options.ranks = NumberSet::parse(arguments.text("ranks"), "--ranks");
  }
  if (arguments.has("iterations")) {
    options.iterations = NumberSet::parse(arguments.text("iterations"), "--iterations");
  }
  if (arguments.has("hang-timeout")) {
    options.hang_timeout_ns = parse_duration(arguments.text("hang-timeout"), "--hang-timeout");
  }
  return options;
}

}  // namespace dprof::launch
