#include "aggregator/server.h"

#include <fmt/format.h>
#include <sys/poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>
#include <list>
#include <unordered_map>

#include "aggregator/run_names.h"
#include "aggregator/served_job.h"
#include "trace/errors.h"
#include "trace/units.h"
#include "transport/probe_responder.h"
#include "transport/this_host.h"

namespace dprof::aggregator {
namespace {

namespace fs = std::filesystem;
using transport::Hello;
using transport::PeerId;
using transport::Refusal;

constexpr Nanos kServerTick = 50 * kMillisecond;
// The clock is looked at after this many messages, even if more are waiting.
constexpr int kMessagesPerRound = 256;
// Past this many in a tick, being woken for each message costs more than storing it.
constexpr int kBusyMessagesPerTick = 200;
constexpr std::chrono::milliseconds kBusyPause{2};

/// At the limit, ZeroMQ would spin on a connection that it cannot accept, and no segment could be
/// opened. So peers get only part of it.
std::size_t affordable_peers(std::size_t wanted) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  const rlim_t descriptors =
      setrlimit(RLIMIT_NOFILE, &raised) == 0 ? limit.rlim_max : limit.rlim_cur;
  const rlim_t kept_back = std::min(descriptors / 2, std::max<rlim_t>(descriptors / 8, 64));
  return std::min<rlim_t>(wanted, descriptors - kept_back);
}

/// CURVE runs on ZeroMQ's threads, at some 0.7 GB/s each.
int network_threads() {
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()) / 4, 1, 4);
}

std::vector<transport::Address> reachable_addresses(const transport::Address& listening) {
  if (listening.host != "0.0.0.0" && listening.host != "::") {
    return {listening};
  }
  std::vector<transport::Address> addresses;
  for (std::string& host : transport::own_ip_addresses()) {
    addresses.push_back({std::move(host), listening.port});
  }
  return addresses;
}

bool is_job_id(std::string_view text) {
  return text.size() == transport::kTokenDigits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_readable(int descriptor) {
  pollfd item{descriptor, POLLIN, 0};
  return poll(&item, 1, 0) > 0;
}

}  // namespace

class Server::State {
 public:
  explicit State(ServerOptions options)
      : options_(std::move(options)),
        most_peers_(affordable_peers(options_.most_peers)),
        address_(transport::numeric(options_.listen)),
        network_(network_threads()),
        listener_(network_, address_, options_.key, most_peers_),
        responder_({address_.host, listener_.port()}, options_.key) {
    address_.port = listener_.port();
  }

  std::uint16_t port() const { return address_.port; }
  std::size_t most_peers() const { return most_peers_; }

  ServedJob& add_job(const transport::Job& job, const fs::path& directory, bool is_shard) {
    std::unique_ptr<JobObserver> observer;
    try {
      observer = options_.observe ? options_.observe(directory, job) : nullptr;
    } catch (const std::runtime_error& error) {
      log(directory, fmt::format("no live analysis: {}", error.what()));
    }
    return jobs_.emplace_back(listener_, job, directory, is_shard, std::move(observer), uptime_);
  }

  void publish(ServedJob& job, const fs::path& folder) const {
    job.publish(folder, {job.directory(), reachable_addresses(address_), options_.key});
  }

  void run(int stop_descriptor) {
    const std::array<transport::Pollable, 2> sources{
        {listener_.pollable(), {.descriptor = stop_descriptor}}};
    LocalTime last_tick = transport::local_now();
    int messages_in_tick = 0;
    while (!options_.output.empty() || !jobs_.empty()) {
      transport::wait_for_any(sources, last_tick + kServerTick - transport::local_now());
      const int messages = receive_some();
      messages_in_tick += messages;
      if (messages_in_tick > kBusyMessagesPerTick && messages < kMessagesPerRound) {
        std::this_thread::sleep_for(kBusyPause);
      }
      if (const LocalTime now = transport::local_now(); now - last_tick >= kServerTick) {
        // While this process was stopped its peers were not silent, so that time does not count.
        uptime_ += std::min(now - last_tick, transport::kPulseInterval);
        last_tick = now;
        messages_in_tick = 0;
        tick();
        if (is_readable(stop_descriptor)) {
          break;
        }
      }
    }
    for (ServedJob& job : jobs_) {
      job.close(uptime_);
    }
  }

 private:
  struct Session {
    ServedJob* job = nullptr;
    std::int32_t place = 0;
  };

  void log(const fs::path& directory, const std::string& line) const {
    if (options_.log) {
      options_.log(printable(fmt::format("{}: {}", directory.string(), line)));
    }
  }

  int receive_some() {
    for (int count = 0; count < kMessagesPerRound; ++count) {
      const auto incoming = listener_.receive();
      if (!incoming) {
        return count;
      }
      const auto session = sessions_.find(incoming->peer);
      if (session != sessions_.end()) {
        session->second.job->receive(session->second.place, *incoming, uptime_);
      } else if (incoming->message) {
        meet(incoming->peer, *incoming->message);
      } else {
        listener_.send(incoming->peer, Refusal{"it is another version of dprof"});
      }
    }
    return kMessagesPerRound;
  }

  /// Handles a message from a peer that has no session.
  void meet(const PeerId& peer, const transport::Message& message) {
    try {
      if (const auto* ping = std::get_if<transport::Ping>(&message)) {
        listener_.send(peer, transport::Ping{ping->sent_ns, transport::local_now().ns, clock_});
      } else if (const auto* request = std::get_if<transport::Request>(&message)) {
        listener_.send(peer, job_named(request->run).answer(*request, uptime_));
      } else if (const auto* hello = std::get_if<Hello>(&message)) {
        ServedJob& job = job_of(*hello);
        sessions_[peer] = {&job, hello->wrapper};
        job.admit(*hello, peer, uptime_);
        forget_closed_peers(job);
      } else if (const auto* standstill = std::get_if<transport::Standstill>(&message)) {
        pass_on(*standstill);
      } else {
        listener_.send(peer, Refusal{"it has no session"});
      }
    } catch (const std::runtime_error& error) {
      listener_.send(peer, Refusal{error.what()});
    }
  }

  void pass_on(const transport::Standstill& standstill) {
    const auto job = std::find_if(jobs_.rbegin(), jobs_.rend(), [&](const ServedJob& each) {
      return each.job().id == standstill.job_id;
    });
    if (job != jobs_.rend()) {
      job->receive(standstill);
    }
  }

  ServedJob& job_of(const Hello& hello) {
    if (!is_job_id(hello.job.id) || hello.wrapper < 0) {
      throw InputError("its job id or its rank is not valid");
    }
    // Newest first: if ids repeat, a new wrapper belongs to the launch that started last.
    for (auto job = jobs_.rbegin(); job != jobs_.rend(); ++job) {
      if (job->job().id == hello.job.id && job->roster().has_room_for(hello) &&
          (hello.resume.empty() || job->directory().filename() == hello.resume)) {
        return with_clock_tied(*job, hello);
      }
    }
    if (options_.output.empty()) {
      throw InputError("it serves another job");
    }
    if (jobs_.size() >= kMostJobs) {
      throw InputError(fmt::format("it is at its limit of {} jobs", kMostJobs));
    }
    ServedJob& job = add_job(hello.job, run_directory_for(hello, options_.output), hello.is_shard);
    log(job.directory(), job.directory().filename() == hello.resume ? "resumed" : "started");
    try {
      publish(job, options_.output);
    } catch (const InputError& error) {
      log(job.directory(), error.what());  // Clients can still give the address.
    }
    return with_clock_tied(job, hello);
  }

  ServedJob& with_clock_tied(ServedJob& job, const Hello& hello) const {
    if (!hello.first_shard.empty() && !options_.output.empty()) {
      job.follow_first_shard(network_, transport::parse_address(hello.first_shard, "--aggregator"),
                             options_.key);
    }
    return job;
  }

  ServedJob& job_named(const std::string& name) {
    std::vector<ServedJob*> matches;
    std::string running;
    for (ServedJob& job : jobs_) {
      if (job.roster().has_ended(uptime_)) {
        continue;
      }
      running += (running.empty() ? "" : ", ") + job.directory().filename().string();
      if (name.empty() || job.directory().filename() == name || job.directory().stem() == name) {
        matches.push_back(&job);
      }
    }
    if (matches.size() == 1) {
      return *matches.front();
    }
    throw InputError(running.empty() ? "no job is running"
                                     : "choose one of the running jobs with --job: " + running);
  }

  void forget_closed_peers(ServedJob& job) {
    for (const PeerId& peer : job.take_closed_peers()) {
      sessions_.erase(peer);
    }
  }

  void tick() {
    for (auto job = jobs_.begin(); job != jobs_.end();) {
      for (const std::string& notice : job->tick(uptime_)) {
        log(job->directory(), notice);
      }
      forget_closed_peers(*job);
      const auto current = job++;
      if (current->roster().is_deserted(uptime_)) {
        std::erase_if(sessions_, [&](const auto& entry) { return entry.second.job == &*current; });
        current->close(uptime_);
        log(current->directory(), "ended");
        closing_.splice(closing_.end(), jobs_, current);
      }
    }
    closing_.remove_if([](const ServedJob& job) { return job.is_closed(); });
  }

  ServerOptions options_;
  std::size_t most_peers_;
  transport::Address address_;
  std::string clock_ = transport::clock_name();
  transport::Network network_;
  transport::Listener listener_;
  transport::ProbeResponder responder_;
  std::list<ServedJob> jobs_;
  std::list<ServedJob> closing_;  ///< Their observers are at their last update.
  std::unordered_map<PeerId, Session> sessions_;
  Nanos uptime_ = 0;
};

Server::Server(ServerOptions options) : state_(std::make_unique<State>(std::move(options))) {}
Server::~Server() = default;

std::uint16_t Server::port() const {
  return state_->port();
}

std::size_t Server::most_peers() const {
  return state_->most_peers();
}

void Server::add_job(const transport::Job& job, const fs::path& directory, const fs::path& folder) {
  const fs::path whole = fs::canonical(directory);
  ServedJob& served = state_->add_job(job, whole, false);
  state_->publish(served, folder);
  std::error_code ignored;
  if (!fs::equivalent(folder.empty() ? "." : folder, whole.parent_path(), ignored)) {
    state_->publish(served, whole.parent_path());
  }
}

void Server::run(int stop_descriptor) {
  state_->run(stop_descriptor);
}

transport::Descriptor catch_stop_signals() {
  for (const int ignored : {SIGHUP, SIGPIPE, SIGXFSZ}) {
    std::signal(ignored, SIG_IGN);
  }
  sigset_t stops;
  sigemptyset(&stops);
  sigaddset(&stops, SIGINT);
  sigaddset(&stops, SIGTERM);
  sigprocmask(SIG_BLOCK, &stops, nullptr);
  return transport::Descriptor(signalfd(-1, &stops, SFD_CLOEXEC));
}

}  // namespace dprof::aggregator
