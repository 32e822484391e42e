#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "aggregator/server.h"
#include "launch/cli/live_options.h"
#include "trace/errors.h"
#include "trace/units.h"
#include "transport/this_host.h"

namespace dprof::launch {
namespace {

std::filesystem::path writable_run_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error || access(folder.c_str(), W_OK | X_OK) != 0) {
    throw InputError(fmt::format("cannot write runs to {}: {}; choose another folder with -o",
                                 folder.string(), error ? error.message() : std::strerror(errno)));
  }
  return std::filesystem::canonical(folder);
}

void print_server_line(const std::string& line) {
  // A closed standard error must not stop the server, so failure is ignored.
  std::fputs(fmt::format("dprof serve: {}\n", line).c_str(), stderr);
}

int run_serve(const Arguments& arguments) {
  const transport::Descriptor stop = aggregator::catch_stop_signals();
  transport::Address address = transport::parse_address(arguments.text("listen"), "--listen");
  const auto most_peers = static_cast<std::size_t>(arguments.integer("max-peers", 2, 1'000'000));
  const aggregator::LiveSettings settings = live_settings(arguments);
  const std::filesystem::path output = writable_run_folder(arguments.text("output"));
  const transport::ServerKey key = transport::load_or_create_key(arguments.text("key-file"));
  aggregator::Server server({.listen = address,
                             .key = key.key,
                             .output = output,
                             .most_peers = most_peers,
                             .observe = aggregator::live_observers(settings),
                             .log = print_server_line});

  address.port = server.port();
  print_server_line(
      fmt::format("listening on {}; runs go to {}", address.text(), printable(output.string())));
  if (address.host == "0.0.0.0" || address.host == "::") {
    address.host = transport::host_name();
  }
  print_server_line(printable(fmt::format(
      "trace a job with: dprof-wrap --aggregator {}{} COMMAND", address.text(),
      key.file.empty() ? "" : " --key-file " + std::filesystem::absolute(key.file).string())));
  if (server.most_peers() < most_peers) {
    print_server_line(fmt::format("the limit on open files (ulimit -Hn) allows {} peers",
                                  format_count(static_cast<std::int64_t>(server.most_peers()))));
  }
  server.run(stop.get());
  return 0;
}

std::vector<Option> serve_options() {
  std::vector<Option> options{
      {"-l,--listen",
       "HOST:PORT",
       "Where to listen, on TCP and UDP; port 0 takes a free one.",
       {},
       fmt::format("0.0.0.0:{}", transport::kDefaultPort)},
      {"-o,--output", "DIR", "The folder for run directories.", {}, "."},
      {"--key-file", "FILE",
       "The key, created if it is missing (default: $DPROF_KEY, $DPROF_KEY_FILE or "
       "~/.config/dprof/key)."},
      {"--max-peers",
       "N",
       "Refuse connections past this many; a rank takes one, and a host one more.",
       {},
       std::to_string(aggregator::kDefaultMostPeers)}};
  for (Option& option : live_options()) {
    options.push_back(std::move(option));
  }
  return options;
}

}  // namespace

Command serve_command() {
  return {
      .name = "serve",
      .summary = "Run an aggregator for jobs whose hosts share no file system",
      .description =
          "Takes any number of jobs, each into a run directory of its own, until it is "
          "interrupted. Only holders of its key can connect. Started again with the same options, "
          "it carries on with the jobs that it was serving.",
      .options = serve_options(),
      .examples = {{"dprof serve -o runs", "Serve on port 7411 of every interface"},
                   {"srun dprof-wrap --aggregator login1:7411 ./train", "Send a job to it"}},
      .run = run_serve};
}

}  // namespace dprof::launch
