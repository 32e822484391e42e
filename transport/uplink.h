// A wrapper's session with its aggregator: looks for one, says hello, notices when it has gone,
// and looks again.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "transport/sender.h"
#include "transport/socket.h"

namespace dprof::transport {

class Uplink {
 public:
  /// A place where the aggregator may be.
  struct Lead {
    Address address;
    Key key;
    std::filesystem::path local_directory;  ///< The run directory, if this host can see it.
    Connection connection;
    LocalTime opened;
  };

  explicit Uplink(const SenderOptions& options);

  /// Does whatever is due, and returns the aggregator's messages. A Welcome starts each session;
  /// what was sent in an earlier one may not have arrived.
  std::vector<Message> poll(LocalTime now);
  std::vector<Pollable> pollables() const;
  /// The present session, if there is one, is the last.
  void stop_searching();

  /// Null between sessions.
  Lead* session() { return session_ ? &*session_ : nullptr; }
  LocalTime last_heard() const { return last_heard_; }
  /// Why chunks may not have arrived, as the first half of a sentence.
  std::string trouble() const;

 private:
  void search(LocalTime now);
  void follow(const Address& address, const Key& key, const std::filesystem::path& directory,
              LocalTime now);
  void await_welcome(std::vector<Message>& messages, LocalTime now);
  void listen(Lead& session, std::vector<Message>& messages, LocalTime now);

  const SenderOptions& options_;
  Hello hello_;
  Network network_;
  std::vector<Lead> leads_;
  std::optional<Lead> session_;
  LocalTime next_search_;
  Nanos search_interval_ns_ = 0;
  LocalTime last_heard_;
  LocalTime last_heartbeat_;
  std::string trouble_;
};

}  // namespace dprof::transport
