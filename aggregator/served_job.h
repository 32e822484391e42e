// One job as its aggregator sees it: stores its chunks, and keeps its wrappers informed.
#pragma once

#include <filesystem>
#include <list>
#include <memory>
#include <string>

#include "aggregator/chunk_store.h"
#include "aggregator/observer_thread.h"
#include "aggregator/roster.h"
#include "transport/own_stream.h"
#include "transport/rendezvous.h"

namespace dprof::aggregator {

/// `now` is always the aggregator's uptime, as in Roster.
class ServedJob {
 public:
  /// `observer` may be null.
  ServedJob(transport::Listener& listener, transport::Job job, std::filesystem::path directory,
            bool is_shard, std::unique_ptr<JobObserver> observer, Nanos now);

  const transport::Job& job() const { return job_; }
  const std::filesystem::path& directory() const { return directory_; }
  const Roster& roster() const { return roster_; }

  /// Until the job ends. Throws InputError.
  void publish(const std::filesystem::path& folder, const transport::Rendezvous& rendezvous);
  /// For a later shard: ties its clock to that of the first, and tells that one of a standstill.
  void follow_first_shard(const transport::Network& network, const transport::Address& address,
                          const transport::Key& key);
  /// For the first shard.
  void receive(transport::Standstill standstill);

  void admit(const transport::Hello& hello, const transport::PeerId& peer, Nanos now);
  /// Handles a message from the wrapper at `place`.
  void receive(std::int32_t place, const transport::Incoming& incoming, Nanos now);
  transport::Answer answer(const transport::Request& request, Nanos now);
  void notify(const std::string& line, Nanos now);

  /// Does whatever is due, and returns the notices that the job was given since the last call.
  std::vector<std::string> tick(Nanos now);
  /// The connections that were found closed since the last call.
  std::vector<transport::PeerId> take_closed_peers() { return std::exchange(closed_peers_, {}); }

  /// Writes the last of the run. Its observer may take longer, which `is_closed` tells.
  void close(Nanos now);
  bool is_closed() const { return !observer_ || observer_->is_done(); }

 private:
  /// A receipt costs both ends about as much as a chunk does, so one answers for several.
  struct OwedReceipt {
    transport::Receipt receipt;
    std::uint64_t bytes = 0;
  };

  void store(std::int32_t place, std::uint64_t serial, std::string_view chunk, Nanos now);
  /// Whether the run directory is gone. Tells the user the first time that it is.
  bool is_removed(Nanos now);
  void send_receipt(std::int32_t place, Nanos now);
  void send_receipts(Nanos quiet_for, Nanos now);
  void tell_first_shard(std::vector<std::vector<std::string>> standstill);
  void store_own(const std::vector<std::string>& chunks);
  void capture(transport::CaptureCommand command, Nanos now);
  void send(Enrolment& enrolment, const transport::Message& message, Nanos now);
  void pulse(std::int32_t place, Nanos now);
  void pulse_all(Nanos now);
  void report_to_observer(bool is_last, Nanos now);

  transport::Listener& listener_;
  transport::Job job_;
  std::filesystem::path directory_;
  bool is_shard_;
  Roster roster_;
  ChunkStore store_;
  transport::OwnStream own_{ProcessRole::kAggregator, "dprof"};
  std::list<transport::RendezvousFile> rendezvous_;
  std::unique_ptr<ObserverThread> observer_;

  std::function<transport::Connection()>
      connect_to_first_shard_;  ///< Null unless it is a later one.
  std::optional<transport::Connection> first_shard_;
  std::vector<std::vector<std::string>> standstills_;

  transport::Pulse state_;
  Nanos next_pulse_ = 0;
  std::map<std::int32_t, OwedReceipt> receipts_;
  std::vector<transport::PeerId> closed_peers_;
  std::vector<std::string> notices_;
  std::string status_;
  bool status_requested_ = false;
  bool has_ended_ = false;
  /// The observer may still evict. The wrappers then hear of the end only once it has settled, so
  /// that the closing report is of the run as it will stay.
  bool may_evict_ = false;
  bool has_closed_segment_ = false;
  bool told_of_full_disk_ = false;
  bool told_of_removal_ = false;
};

}  // namespace dprof::aggregator
