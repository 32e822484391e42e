#include "transport/client.h"

#include <fmt/format.h>

#include <algorithm>

#include "trace/errors.h"
#include "trace/units.h"
#include "transport/rendezvous.h"
#include "transport/socket.h"
#include "transport/this_host.h"

namespace dprof::transport {
namespace {

constexpr Nanos kAnswerPatience = 5 * kSecond;

struct Route {
  Address address;
  Key key;
};

/// The first reply over any of the routes. Throws InputError, naming `subject`, if none comes.
Message ask_over(const std::vector<Route>& routes, const Message& question,
                 const std::string& subject) {
  const Network network;
  std::vector<Connection> connections;
  std::vector<Pollable> sources;
  for (const Route& route : routes) {
    connections.emplace_back(network, route.address, route.key).send(question);
    sources.push_back(connections.back().pollable());
  }
  for (const LocalTime deadline = local_now() + kAnswerPatience; local_now() < deadline;) {
    wait_for_any(sources, 50 * kMillisecond);
    for (Connection& connection : connections) {
      if (auto reply = connection.receive()) {
        return std::move(*reply);
      }
    }
    if (std::all_of(connections.begin(), connections.end(),
                    [](Connection& connection) { return connection.mishaps().rejected; })) {
      throw InputError(fmt::format(
          "{} turned down the connection: it has another key, or is at its limit of peers; "
          "--key-file names the key",
          subject));
    }
  }
  throw InputError(
      fmt::format("{} does not answer; check that it still runs and can be reached", subject));
}

JobReply ask_job_over(const std::vector<Route>& routes, const Request& request,
                      const std::string& subject) {
  const Message reply = ask_over(routes, request, subject);
  if (const auto* answer = std::get_if<Answer>(&reply)) {
    return {answer->run_directory, answer->wrappers, answer->status};
  }
  const auto* refusal = std::get_if<Refusal>(&reply);
  throw InputError(fmt::format("{}: {}", subject,
                               refusal != nullptr ? printable(refusal->reason) : "a wrong reply"));
}

JobReply ask_by_directory(const std::filesystem::path& directory,
                          std::optional<CaptureCommand> capture) {
  std::vector<Route> routes;
  std::string name;
  for (const Rendezvous& found : find_rendezvous(directory)) {
    name = found.run_directory.filename();
    for (const Address& address : found.addresses) {
      routes.push_back({address, found.key});
    }
  }
  if (routes.empty()) {
    throw InputError(
        fmt::format("{}: no job of yours is writing to it; dprof report reads a run that has ended",
                    directory.string()));
  }
  return ask_job_over(routes, {name, capture}, "the aggregator of " + directory.string());
}

JobReply ask_by_address(const JobLocator& locator, std::optional<CaptureCommand> capture) {
  const std::vector<Address> addresses = parse_addresses(locator.target, "the job");
  const Key key = load_key(locator.key_file);
  std::optional<JobReply> joined;
  std::string failure;
  for (const Address& address : addresses) {
    try {
      const JobReply reply = ask_job_over({{address, key}}, {locator.job, capture},
                                          "the aggregator at " + address.text());
      if (joined) {
        joined->wrappers += reply.wrappers;
      } else {
        joined = reply;
      }
    } catch (const InputError& error) {
      failure = error.what();  // A shard may hold none of the job's hosts.
    }
  }
  if (!joined) {
    throw InputError(failure);
  }
  return *joined;
}

JobReply ask_job(const JobLocator& locator, std::optional<CaptureCommand> capture) {
  std::error_code ignored;
  if (std::filesystem::is_directory(locator.target, ignored)) {
    return ask_by_directory(locator.target, capture);
  }
  // A mistyped directory must not be looked up as a host.
  if (locator.target.find(':') == std::string::npos ||
      locator.target.find('/') != std::string::npos) {
    throw InputError(fmt::format("{}: no such run directory; an aggregator's address is HOST:PORT",
                                 printable(locator.target)));
  }
  return ask_by_address(locator, capture);
}

}  // namespace

JobReply request_status(const JobLocator& locator) {
  return ask_job(locator, std::nullopt);
}

JobReply request_capture(const JobLocator& locator, CaptureCommand command) {
  return ask_job(locator, command);
}

Nanos ping_aggregator(const Address& address, const Key& key) {
  const LocalTime start = local_now();
  ask_over({{address, key}}, Ping{}, "the aggregator at " + address.text());
  return local_now() - start;
}

}  // namespace dprof::transport
