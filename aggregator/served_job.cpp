#include "aggregator/served_job.h"

#include <algorithm>

#include "trace/errors.h"
#include "transport/this_host.h"

namespace dprof::aggregator {
namespace {

constexpr std::size_t kUsualSegmentBytes = std::size_t{64} << 20;
// What a job's wrappers together may have in flight, which bounds the aggregator's memory.
constexpr std::uint64_t kJobWindowBytes = 64 << 20;
// A wrapper that has sent nothing for this long is not in the middle of a burst.
constexpr Nanos kQuietForReceipt = 100 * kMillisecond;
// More than this for one wrapper adds no throughput, even across a data centre.
constexpr std::uint64_t kWidestWindowBytes = 4 << 20;

}  // namespace

using transport::CaptureCommand;
using transport::Signal;

ServedJob::ServedJob(transport::Listener& listener, transport::Job job,
                     std::filesystem::path directory, bool is_shard,
                     std::unique_ptr<JobObserver> observer, Nanos now)
    : listener_(listener),
      job_(std::move(job)),
      directory_(std::move(directory)),
      is_shard_(is_shard),
      roster_(is_shard ? kUnknown : job_.wrappers, now),
      store_(directory_, observer ? observer->segment_bytes() : kUsualSegmentBytes) {
  if (observer) {
    observer_ = std::make_unique<ObserverThread>(std::move(observer));
  }
}

void ServedJob::publish(const std::filesystem::path& folder,
                        const transport::Rendezvous& rendezvous) {
  rendezvous_.emplace_back(folder, job_.id, rendezvous);
}

void ServedJob::follow_first_shard(const transport::Network& network,
                                   const transport::Address& address, const transport::Key& key) {
  own_.probe(address, key);
  connect_to_first_shard_ = [&network, address, key] {
    return transport::Connection(network, address, key);
  };
}

void ServedJob::receive(transport::Standstill standstill) {
  standstills_.push_back(std::move(standstill.chunks));
}

/// Each has a new connection, so that nothing piles up for a first shard that is away.
void ServedJob::tell_first_shard(std::vector<std::vector<std::string>> standstill) try {
  transport::Connection& connection = first_shard_.emplace(connect_to_first_shard_());
  for (std::vector<std::string>& chunks : standstill) {
    connection.send(transport::Standstill{job_.id, std::move(chunks)});
  }
} catch (const InputError&) {
  first_shard_.reset();  // No descriptor is free. The next look tries again.
}

void ServedJob::admit(const transport::Hello& hello, const transport::PeerId& peer, Nanos now) {
  if (const auto old = roster_.enrolments().find(hello.wrapper);
      old != roster_.enrolments().end() && old->second.peer != peer) {
    closed_peers_.push_back(old->second.peer);
  }
  receipts_.erase(hello.wrapper);
  send(roster_.enrol(hello, peer, now), transport::Welcome{directory_.string()}, now);
  state_.job_ended = has_ended_ = false;
  roster_.offer_as_prober(hello.wrapper);
  pulse(hello.wrapper, now);
}

void ServedJob::receive(std::int32_t place, const transport::Incoming& incoming, Nanos now) {
  Enrolment& enrolment = roster_.enrolments().at(place);
  enrolment.last_heard = now;
  if (!incoming.message) {
    own_.count("rejected_messages", 1, "");
    return;
  }
  if (const auto* label = std::get_if<transport::ChunkLabel>(&*incoming.message)) {
    store(place, label->serial, incoming.chunk, now);
  }
  const auto* signal = std::get_if<Signal>(&*incoming.message);
  if (signal != nullptr && *signal == Signal::kWantDetail) {
    capture(CaptureCommand::kDetail, now);
  } else if (signal != nullptr && *signal == Signal::kGoodbye) {
    enrolment.said_goodbye = true;
    send(enrolment, Signal::kGoodbye, now);
    if (roster_.has_ended(now)) {
      pulse_all(now);
    } else if (roster_.is_prober(place)) {
      for (const std::int32_t successor : roster_.elect_probers(now)) {
        pulse(successor, now);
      }
    }
  }
}

void ServedJob::store(std::int32_t place, std::uint64_t serial, std::string_view chunk, Nanos now) {
  auto& [receipt, bytes] = receipts_[place];
  bytes += chunk.size();
  const auto header = verify_chunk(chunk);
  if (header) {
    roster_.enrolments().at(place).processes.insert(header->process);
  } else {
    // Sending it again would not mend it. The gap that it leaves counts its events as lost.
    own_.count("rejected_messages", 1, "");
  }
  // With the run gone, a refusal would only make the ranks fill their own disks.
  if (!header || store_.store(*header, chunk) || is_removed(now)) {
    receipt.stored.push_back(serial);
  } else {
    receipt.refused.push_back(serial);
    receipt.reason = "the aggregator " + store_.error();
    if (!std::exchange(told_of_full_disk_, true)) {
      notify(receipt.reason + "; ranks hold on to what events they can until there is room", now);
    }
  }
  // A wrapper's last chunk is one of facts, and its exit waits for the receipt.
  const bool may_be_last = header && header->kind == ChunkKind::kFacts;
  if (may_be_last || !receipt.refused.empty() || 2 * bytes >= state_.window_bytes) {
    send_receipt(place, now);
  }
}

bool ServedJob::is_removed(Nanos now) {
  std::error_code unreachable;
  const bool is_gone = !std::filesystem::exists(directory_, unreachable) && !unreachable;
  if (is_gone && !std::exchange(told_of_removal_, true)) {
    notify(directory_.string() + " was removed or moved, so the job goes on without its run", now);
  }
  return is_gone;
}

void ServedJob::send_receipt(std::int32_t place, Nanos now) {
  receipts_.at(place).receipt.run_is_removed = is_removed(now);
  send(roster_.enrolments().at(place), std::move(receipts_.extract(place).mapped().receipt), now);
}

void ServedJob::send_receipts(Nanos quiet_for, Nanos now) {
  for (auto owed = receipts_.begin(); owed != receipts_.end();) {
    const std::int32_t place = (owed++)->first;
    if (now - roster_.enrolments().at(place).last_heard >= quiet_for) {
      send_receipt(place, now);
    }
  }
}

void ServedJob::store_own(const std::vector<std::string>& chunks) {
  for (const std::string& chunk : chunks) {
    store_.store(read_chunk_header(chunk).value_or(ChunkHeader{}), chunk);
  }
}

transport::Answer ServedJob::answer(const transport::Request& request, Nanos now) {
  if (request.capture) {
    capture(*request.capture, now);
  } else {
    status_requested_ = true;
  }
  return {directory_.string(), roster_.live_wrappers(now), request.capture ? "" : status_};
}

void ServedJob::capture(CaptureCommand command, Nanos now) {
  if (command == CaptureCommand::kDetail) {
    state_.details += 1;
  } else {
    state_.switches += 1;
    state_.capturing = command == CaptureCommand::kStart;
  }
  pulse_all(now);
}

void ServedJob::notify(const std::string& line, Nanos now) {
  notices_.push_back(line);
  for (auto& [place, enrolment] : roster_.enrolments()) {
    if (enrolment.is_live(now)) {
      send(enrolment, transport::Notice{line}, now);
      return;
    }
  }
}

void ServedJob::send(Enrolment& enrolment, const transport::Message& message, Nanos now) {
  if (!enrolment.peer.empty() && !listener_.send(enrolment.peer, message)) {
    closed_peers_.push_back(std::exchange(enrolment.peer, ""));
    enrolment.last_heard = now;
  }
}

void ServedJob::pulse(std::int32_t place, Nanos now) {
  const auto wrappers = std::max<std::int64_t>(std::ssize(roster_.enrolments()), job_.wrappers);
  state_.window_bytes = std::min(kJobWindowBytes / wrappers, kWidestWindowBytes);
  state_.should_probe = roster_.is_prober(place);
  state_.now_ns = transport::local_now().ns;
  send(roster_.enrolments().at(place), state_, now);
}

void ServedJob::pulse_all(Nanos now) {
  const bool had_ended = std::exchange(has_ended_, roster_.has_ended(now));
  if (has_ended_ && !had_ended) {
    report_to_observer(false, now);
    may_evict_ = observer_ && has_closed_segment_;
  }
  state_.job_ended = has_ended_ && !may_evict_;
  if (roster_.is_complete(now)) {
    rendezvous_.clear();  // Before the wrappers hear, so that it is gone when they have exited.
  }
  roster_.elect_probers(now);
  for (const auto& [place, enrolment] : roster_.enrolments()) {
    pulse(place, now);
  }
}

std::vector<std::string> ServedJob::tick(Nanos now) {
  const bool is_due = now >= next_pulse_;
  send_receipts(is_due ? 0 : kQuietForReceipt, now);
  // Only a send shows that a connection has closed, so an ended job is asked more often.
  if (is_due || has_ended_) {
    pulse_all(now);
  }
  if (is_due) {
    next_pulse_ = now + transport::kPulseInterval;
    report_to_observer(false, now);
  }
  store_own(own_.take_chunks());
  for (JobActions& actions : observer_ ? observer_->take_actions() : std::vector<JobActions>{}) {
    for (const std::string& line : actions.notices) {
      notify(line, now);
    }
    if (actions.capture) {
      capture(*actions.capture, now);
    }
    if (actions.is_settled && std::exchange(may_evict_, false)) {
      pulse_all(now);
    }
    if (!actions.standstill.empty() && connect_to_first_shard_) {
      tell_first_shard(std::move(actions.standstill));
    }
    if (actions.status) {
      status_ = std::move(*actions.status);
    }
  }
  return std::exchange(notices_, {});
}

void ServedJob::report_to_observer(bool is_last, Nanos now) {
  JobState state{.connected = roster_.live_processes(now),
                 .closed_segments = store_.writer().take_closed_segments(),
                 .bytes_written = store_.writer().bytes_written(),
                 .status_requested = std::exchange(status_requested_, false),
                 .is_shard = is_shard_,
                 .is_first_shard = is_shard_ && !connect_to_first_shard_,
                 .standstills = std::exchange(standstills_, {}),
                 .has_ended = has_ended_ || is_last,
                 .is_last = is_last};
  has_closed_segment_ = has_closed_segment_ || !state.closed_segments.empty();
  if (observer_) {
    observer_->offer(std::move(state));
  }
}

void ServedJob::close(Nanos now) {
  send_receipts(0, now);
  store_own(own_.finish());
  rendezvous_.clear();
  report_to_observer(true, now);
}

}  // namespace dprof::aggregator
