// ZeroMQ sockets that carry dprof's messages, always under CURVE, and only between holders of one
// key. Sending and receiving never block. A socket belongs to one thread at a time.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>

#include "transport/address.h"
#include "transport/key.h"
#include "transport/wire.h"

namespace zmq {
class context_t;
class socket_t;
}  // namespace zmq

namespace dprof::transport {

/// ZeroMQ's threads. It must outlive its sockets.
class Network {
 public:
  explicit Network(int threads = 1);
  ~Network();
  zmq::context_t& context() const { return *context_; }

 private:
  std::unique_ptr<zmq::context_t> context_;
};

/// Something to wait for: a socket, or else a descriptor.
struct Pollable {
  zmq::socket_t* socket = nullptr;
  int descriptor = -1;
};

/// Returns when one of them may be readable, or after `patience`.
void wait_for_any(std::span<const Pollable> sources, Nanos patience);

/// Starts a thread that leaves all signals to the program's own threads.
std::thread start_quiet_thread(std::function<void()> body);

/// A connection to an aggregator. It is made in the background, and made again if it breaks.
class Connection {
 public:
  /// Throws InputError if no socket can be had.
  Connection(const Network& network, const Address& address, const Key& key);
  Connection(Connection&& other) noexcept;
  Connection& operator=(Connection&& other) noexcept;
  ~Connection();

  void send(const Message& message);
  /// Shares the bytes with ZeroMQ rather than copying them.
  void send_chunk(std::uint64_t serial, std::shared_ptr<const std::string> chunk);
  std::optional<Message> receive();
  Pollable pollable() const { return {socket_.get()}; }

  struct Mishaps {
    bool rejected = false;  ///< A handshake was turned down, as by an aggregator with another key.
    bool broken = false;    ///< The other end closed, so messages may have been lost.
  };
  /// Since they were last forgotten.
  Mishaps mishaps();
  void forget_mishaps();

 private:
  std::unique_ptr<zmq::socket_t> socket_;
  std::unique_ptr<zmq::socket_t> monitor_;
  Mishaps mishaps_;
};

/// Names one connection to a Listener.
using PeerId = std::string;

struct Incoming {
  PeerId peer;
  std::optional<Message> message;  ///< Null if it could not be decoded.
  std::string_view chunk;          ///< Valid until the next `receive`.
};

/// An aggregator's socket. A Network can have only one.
class Listener {
 public:
  /// Port 0 takes a free one. Connections past `most_connections` are closed as they arrive.
  /// Throws InputError.
  Listener(const Network& network, const Address& address, const Key& key,
           std::size_t most_connections);
  ~Listener();

  std::uint16_t port() const;
  std::optional<Incoming> receive();
  /// False if the peer's connection has closed. A message to a peer that does not read is dropped.
  bool send(const PeerId& peer, const Message& message);
  Pollable pollable() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dprof::transport
