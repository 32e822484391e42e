// dprof view: the viewer, served on loopback.

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "launch/cli/inputs.h"
#include "launch/commands/remote_view.h"
#include "launch/commands/user_rules.h"
#include "report/web/server.h"
#include "trace/errors.h"

namespace dprof::launch {
namespace {

/// Every option that can change the analysis.
std::string view_settings(const Arguments& arguments) {
  std::string settings;
  for (const auto& [option, values] : arguments.given) {
    for (const std::string& value : values) {
      settings += option == "port" || option == "until-input-ends" || option == "baseline"
                      ? ""
                      : fmt::format("--{}={}\n", option, value);
    }
  }
  return settings;
}

void print_address(const std::string& url) {
  fmt::print("{}\n", url);
  std::fflush(stdout);
}

void announce_address(const std::string& url) {
  print_address(url);
  fmt::print(stderr, "dprof: open that address in a browser; Ctrl-C stops the viewer\n");
}

void announce_viewer(const report::ViewerAddress& address) {
  announce_address(address.url);
  std::array<char, 256> host{};
  if (std::getenv("SSH_CONNECTION") != nullptr &&
      ::gethostname(host.data(), host.size() - 1) == 0) {
    fmt::print(stderr, "dprof: on your own machine, first run: ssh -N -L {0}:127.0.0.1:{0} {1}\n",
               address.port, printable(host.data()));
  }
}

/// Without a terminal, sshd sends no signal when its client goes away.
void end_with_input() {
  std::thread([] {
    char ignored = 0;
    while (::read(STDIN_FILENO, &ignored, 1) > 0) {
    }
    std::raise(SIGTERM);
  }).detach();
}

std::function<void()> say_analysing(const Run& run) {
  return [events = static_cast<std::int64_t>(run.event_count())] {
    fmt::print(stderr, "dprof: analysing {} events\n", format_count(events));
  };
}

/// Of the options, only those that say how to read a job apply to it too.
std::shared_ptr<const report::AnalysedRun> open_baseline(Arguments arguments) {
  const std::string path = arguments.text("baseline");
  std::erase_if(arguments.given, [](const auto& option) {
    return option.first != "iteration" && option.first != "comm-pattern";
  });
  const auto run = std::make_shared<const Run>(open_inputs({path}, arguments));
  const analysis::Options options = analysis_options(arguments);
  return is_run_directory(path) ? report::AnalysedRun::open(run, options, view_settings(arguments),
                                                            say_analysing(*run))
                                : report::AnalysedRun::analyse(run, options);
}

int serve_view(const Arguments& arguments) {
  if (std::ranges::any_of(arguments.operands, is_remote_input)) {
    return view_remotely(arguments, announce_address);
  }
  if (arguments.has("remote-dprof")) {
    throw UsageError("--remote-dprof is for an input of the form ssh://HOST/PATH");
  }
  const bool is_far_end = arguments.has("until-input-ends");
  if (is_far_end) {
    end_with_input();
  }
  const auto port = static_cast<int>(arguments.integer("port", 0, 65535));
  analysis::Options options = analysis_options(arguments);
  Run opened = open_inputs(arguments.operands, arguments);
  apply_user_rules(arguments, opened, options);
  auto run = std::make_shared<const Run>(std::move(opened));

  // Imported files are read afresh each time and never grow, so they have no cache or follower.
  const std::vector<std::filesystem::path> paths(arguments.operands.begin(),
                                                 arguments.operands.end());
  const bool is_recorded = is_run_directory(paths.front());
  const RunPart part{.attempt =
                         arguments.has("attempt") ? std::optional(run->attempt) : std::nullopt};
  // What rules find can change from one visit to the next.
  const bool is_cached = is_recorded && !arguments.has("rules");
  auto analysed = is_cached ? report::AnalysedRun::open(run, options, view_settings(arguments),
                                                        say_analysing(*run))
                            : report::AnalysedRun::analyse(run, options);
  run.reset();  // A growing run is replaced, and must not stay in memory.
  report::FollowedRun followed(std::move(analysed), options,
                               is_recorded ? std::make_unique<RunFollower>(paths, part) : nullptr);
  const report::ViewedRuns runs{followed, paths.front(),
                                arguments.has("baseline") ? open_baseline(arguments) : nullptr,
                                arguments.text("baseline")};
  // A browser may hang up in the middle of an answer.
  std::signal(SIGPIPE, SIG_IGN);
  report::serve_viewer(runs, port, [&](const report::ViewerAddress& address) {
    if (is_far_end) {
      print_address(address.url);
    } else {
      announce_viewer(address);
    }
  });
  return 0;
}

}  // namespace

Command view_command() {
  return {
      .name = "view",
      .summary = "Explore a run in the browser",
      .description =
          "Serves the overview and the timeline of all ranks on this machine's loopback address, "
          "and prints the address to open, which holds a random token. Detail is fetched as you "
          "zoom, and a job that is still running is followed. The analysis of a run directory is "
          "kept in ~/.cache/dprof, so the second visit opens at once. For an INPUT of the form "
          "ssh://[USER@]HOST[:PORT]/PATH, it starts the viewer on that host and a tunnel to it "
          "here.",
      .operands = input_operands(),
      .options = with_analysis_options(
          {{"--port", "PORT", "The port to listen on; 0 takes any free one", {}, "0"},
           {"--baseline", "INPUT", "Another run to compare with in the flame graph."},
           {"--remote-dprof", "PATH", "The dprof to start on an ssh:// input's host.", {}, "dprof"},
           {.flags = "--until-input-ends", .help = "End when standard input does.", .hidden = true},
           rules_option()}),
      .examples = {{"dprof view train.dprof", "Look at a finished or a running job"},
                   {"dprof view ssh://cluster/~/train.dprof",
                    "From your own machine, on a cluster"},
                   {"dprof view train.dprof --port 8400",
                    "On a cluster; reach it with ssh -L 8400:127.0.0.1:8400 HOST"}},
      .run = serve_view,
  };
}

}  // namespace dprof::launch
