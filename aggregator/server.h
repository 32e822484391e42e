// An aggregator's socket loop: takes wrappers and clients, and hands each to its job.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "aggregator/observer.h"
#include "transport/address.h"
#include "transport/descriptor.h"
#include "transport/key.h"

namespace dprof::aggregator {

/// A wrapper takes one connection, and a host's prober one more.
constexpr std::size_t kDefaultMostPeers = 32'768;
constexpr std::size_t kMostJobs = 256;

struct ServerOptions {
  transport::Address listen;
  transport::Key key;
  /// Where new jobs get their run directories. If it is empty no new job is taken, and the server
  /// stops when those given to `add_job` are gone.
  std::filesystem::path output{};
  std::size_t most_peers = kDefaultMostPeers;
  ObserverFactory observe{};
  std::function<void(const std::string&)> log{};
};

class Server {
 public:
  /// Raises the process's limit on descriptors as far as it may. Throws InputError.
  explicit Server(ServerOptions options);
  ~Server();

  std::uint16_t port() const;
  /// As asked, or fewer if descriptors are short.
  std::size_t most_peers() const;

  /// Serves a job in a directory that has its manifest, and publishes it there and in `folder`.
  /// Throws InputError.
  void add_job(const transport::Job& job, const std::filesystem::path& directory,
               const std::filesystem::path& folder);

  /// Serves until `stop_descriptor` is readable.
  void run(int stop_descriptor);

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Blocks SIGINT and SIGTERM, which then make the descriptor readable, and ignores the signals that
/// a lost terminal or a full disk would kill the process with. Call it before starting any thread.
transport::Descriptor catch_stop_signals();

}  // namespace dprof::aggregator
