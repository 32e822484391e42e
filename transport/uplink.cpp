#include "transport/uplink.h"

#include <fmt/format.h>

#include <algorithm>

#include "trace/errors.h"
#include "trace/units.h"
#include "transport/rendezvous.h"
#include "transport/this_host.h"

namespace dprof::transport {
namespace {

// After this much silence a connection is made anew: TCP's own retries back off to minutes.
constexpr Nanos kUplinkPatience = 10 * kPulseInterval;
// A thousand wrappers may be listing one shared folder, so they slow down if the wait is long.
constexpr Nanos kSearchBackoff = 10 * kMillisecond;
constexpr Nanos kSlowestSearch = kSecond;

const Address& own_shard(const std::vector<Address>& aggregators) {
  return aggregators[shard_of(host_name(), aggregators.size())];
}

}  // namespace

Uplink::Uplink(const SenderOptions& options)
    : options_(options),
      hello_{.job = options.job,
             .wrapper = options.wrapper,
             .token = random_token(),
             .clock = clock_name() + " " + host_name(),
             .is_shard = options.aggregators.size() > 1} {
  if (hello_.is_shard && own_shard(options.aggregators) != options.aggregators.front()) {
    hello_.first_shard = options.aggregators.front().text();
  }
}

std::vector<Message> Uplink::poll(LocalTime now) {
  std::vector<Message> messages;
  if (!session_ && now >= next_search_) {
    search(now);
  }
  if (!session_) {
    await_welcome(messages, now);
  }
  if (session_) {
    listen(*session_, messages, now);
  }
  return messages;
}

void Uplink::search(LocalTime now) {
  search_interval_ns_ = std::min(search_interval_ns_ + kSearchBackoff, kSlowestSearch);
  next_search_ = now + search_interval_ns_;
  std::erase_if(leads_, [&](const Lead& lead) { return now - lead.opened > kUplinkPatience; });
  if (!options_.aggregators.empty()) {
    follow(own_shard(options_.aggregators), options_.key, {}, now);
    return;
  }
  std::error_code ignored;
  const auto own_run = std::filesystem::canonical(options_.run_directory, ignored).filename();
  for (const Rendezvous& found : find_rendezvous(options_.folder, options_.job.id)) {
    const auto name = found.run_directory.filename();
    const bool is_another_run =
        (!own_run.empty() && name != own_run) || (!hello_.resume.empty() && name != hello_.resume);
    if (is_another_run) {
      continue;
    }
    // Hosts may mount the folder at different paths.
    const auto directory = std::filesystem::is_directory(found.run_directory, ignored)
                               ? found.run_directory
                               : options_.folder / name;
    for (const Address& address : found.addresses) {
      follow(address, found.key, directory, now);
    }
  }
}

void Uplink::follow(const Address& address, const Key& key, const std::filesystem::path& directory,
                    LocalTime now) {
  if (std::any_of(leads_.begin(), leads_.end(), [&](const Lead& lead) {
        return lead.address == address && lead.key.bytes == key.bytes;
      })) {
    return;
  }
  try {
    leads_.push_back({address, key, directory, Connection(network_, address, key), now});
    leads_.back().connection.send(hello_);
  } catch (const InputError& error) {
    trouble_ = error.what();
  }
}

void Uplink::await_welcome(std::vector<Message>& messages, LocalTime now) {
  for (Lead& lead : leads_) {
    if (!options_.aggregators.empty() && lead.connection.mishaps().rejected) {
      trouble_ = fmt::format("the aggregator at {} has another key, or is at its limit of peers",
                             lead.address.text());
    }
    while (auto message = lead.connection.receive()) {
      if (const auto* refusal = std::get_if<Refusal>(&*message)) {
        trouble_ = fmt::format("the aggregator at {} refused this rank ({})", lead.address.text(),
                               printable(refusal->reason));
      } else if (const auto* welcome = std::get_if<Welcome>(&*message)) {
        hello_.resume = std::filesystem::path(welcome->run_directory).filename();
        messages.push_back(std::move(*message));
        trouble_ =
            fmt::format("the aggregator at {} went away or fell behind", lead.address.text());
        lead.connection.forget_mishaps();
        session_ = std::move(lead);
        leads_.clear();
        last_heard_ = now;
        return;
      }
    }
  }
}

void Uplink::listen(Lead& session, std::vector<Message>& messages, LocalTime now) {
  bool is_over = session.connection.mishaps().broken;
  while (auto message = session.connection.receive()) {
    last_heard_ = now;
    is_over = is_over || std::holds_alternative<Refusal>(*message);
    messages.push_back(std::move(*message));
  }
  if (is_over || now - last_heard_ > kUplinkPatience) {
    session_.reset();
    search_interval_ns_ = 0;
  } else if (now - last_heartbeat_ >= kPulseInterval) {
    session.connection.send(Signal::kHeartbeat);
    last_heartbeat_ = now;
  }
}

std::vector<Pollable> Uplink::pollables() const {
  std::vector<Pollable> sources;
  sources.reserve(leads_.size() + 1);
  for (const Lead& lead : leads_) {
    sources.push_back(lead.connection.pollable());
  }
  if (session_) {
    sources.push_back(session_->connection.pollable());
  }
  return sources;
}

void Uplink::stop_searching() {
  leads_.clear();
  next_search_ = LocalTime::max();
}

std::string Uplink::trouble() const {
  if (!trouble_.empty()) {
    return trouble_;
  }
  if (options_.aggregators.empty() && leads_.empty()) {
    return "rank 0's aggregator was not reached (hosts that share no folder need --aggregator)";
  }
  const Address& tried = leads_.empty() ? own_shard(options_.aggregators) : leads_.front().address;
  return fmt::format("no aggregator answered at {}", tried.text());
}

}  // namespace dprof::transport
