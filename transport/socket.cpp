#include "transport/socket.h"

#include <fmt/format.h>
#include <sodium.h>
#include <sys/socket.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <set>
#include <zmq.hpp>

#include "trace/chunk.h"
#include "trace/errors.h"
#include "transport/descriptor.h"

namespace dprof::transport {
namespace {

// CURVE adds a few dozen bytes to a frame. ZeroMQ drops a peer that announces a longer one.
constexpr std::int64_t kMaxFrameBytes = kMaxChunkBytes + 1024;
// A stranger holds a connection no longer than this.
constexpr int kHandshakeMilliseconds = 10'000;
// A job's wrappers all connect in the same instant.
constexpr int kListenBacklog = 4096;
// Bounds what a peer that ignores its window can make the aggregator hold.
constexpr int kQueuedMessagesPerPeer = 32;

/// Both ends hold the same key pair, so each proves to the other that it knows the secret.
struct CurveKeys {
  explicit CurveKeys(const Key& key) : secret(key.derive("curve")) {
    crypto_scalarmult_base(shown.bytes.data(), secret.bytes.data());
  }
  Key secret;
  Key shown;
};

void set_key(zmq::socket_t& socket, int option, const Key& key) {
  if (zmq_setsockopt(socket.handle(), option, key.bytes.data(), key.bytes.size()) != 0) {
    throw InputError("this libzmq was built without CURVE; install one that has it");
  }
}

zmq::socket_t open_socket(const Network& network, zmq::socket_type type) {
  zmq::socket_t socket(network.context(), type);
  // Delivery rests on receipts, so closing never has to wait.
  socket.set(zmq::sockopt::linger, 0);
  socket.set(zmq::sockopt::maxmsgsize, kMaxFrameBytes);
  socket.set(zmq::sockopt::handshake_ivl, kHandshakeMilliseconds);
  return socket;
}

zmq::socket_t open_monitor(const Network& network, zmq::socket_t& socket, int events) {
  const std::string endpoint = "inproc://monitor-" + random_token();
  if (zmq_socket_monitor(socket.handle(), endpoint.c_str(), events) != 0) {
    throw zmq::error_t();
  }
  zmq::socket_t monitor = open_socket(network, zmq::socket_type::pair);
  // A full monitor queue would block ZeroMQ's own thread.
  monitor.set(zmq::sockopt::rcvhwm, 0);
  monitor.connect(endpoint);
  return monitor;
}

/// For the same reason, a monitor must be stopped before its reader is closed.
void stop_monitor(zmq::socket_t& socket) {
  zmq_socket_monitor(socket.handle(), nullptr, 0);
}

/// The frames of the next message; none if there is none yet.
std::vector<zmq::message_t> receive_frames(zmq::socket_t& socket) {
  constexpr std::size_t kMostFrames = 8;
  std::vector<zmq::message_t> frames;
  for (bool more = true; more;) {
    zmq::message_t frame;
    if (zmq_msg_recv(frame.handle(), socket.handle(), ZMQ_DONTWAIT) < 0) {
      break;
    }
    more = frame.more();
    if (frames.size() < kMostFrames) {
      frames.push_back(std::move(frame));
    }
  }
  return frames;
}

bool send_frame(zmq::socket_t& socket, std::string_view bytes, int flags = 0) {
  return zmq_send(socket.handle(), bytes.data(), bytes.size(), flags | ZMQ_DONTWAIT) >= 0;
}

struct MonitorEvent {
  std::uint16_t kind = 0;
  std::int32_t descriptor = 0;
};

std::optional<MonitorEvent> next_event(zmq::socket_t& monitor) {
  const auto frames = receive_frames(monitor);
  if (frames.empty()) {
    return std::nullopt;
  }
  MonitorEvent event;
  const char* bytes = frames[0].data<char>();
  std::memcpy(&event.kind, bytes, sizeof event.kind);
  std::memcpy(&event.descriptor, bytes + sizeof event.kind, sizeof event.descriptor);
  return event;
}

/// Answers ZeroMQ's authentication requests (RFC 27). Without it, CURVE admits any client's key.
void authenticate(zmq::socket_t& requests, const Key& admitted) {
  constexpr std::size_t kRequestId = 1;
  constexpr std::size_t kClientKey = 6;
  for (auto frames = receive_frames(requests); !frames.empty(); frames = receive_frames(requests)) {
    const bool known =
        frames.size() > kClientKey && frames[kClientKey].size() == admitted.bytes.size() &&
        sodium_memcmp(frames[kClientKey].data(), admitted.bytes.data(), admitted.bytes.size()) == 0;
    for (const std::string_view frame :
         {std::string_view("1.0"), frames.at(kRequestId).to_string_view(),
          std::string_view(known ? "200" : "400"), std::string_view(""), std::string_view("")}) {
      send_frame(requests, frame, ZMQ_SNDMORE);
    }
    send_frame(requests, "");
  }
}

void limit_connections(zmq::socket_t& monitor, std::set<int>& open, std::size_t most) {
  std::vector<int> arrivals;
  while (const auto event = next_event(monitor)) {
    if (event->kind == ZMQ_EVENT_ACCEPTED) {
      open.insert(event->descriptor);
      arrivals.push_back(event->descriptor);
    } else {
      open.erase(event->descriptor);
    }
  }
  for (; open.size() > most && !arrivals.empty(); arrivals.pop_back()) {
    if (open.erase(arrivals.back()) != 0) {
      shutdown(arrivals.back(), SHUT_RDWR);
    }
  }
}

}  // namespace

Network::Network(int threads) : context_(std::make_unique<zmq::context_t>(threads)) {}
Network::~Network() = default;

void wait_for_any(std::span<const Pollable> sources, Nanos patience) {
  std::vector<zmq_pollitem_t> items;
  for (const Pollable& source : sources) {
    items.push_back({source.socket != nullptr ? source.socket->handle() : nullptr,
                     source.descriptor, ZMQ_POLLIN, 0});
  }
  const Nanos milliseconds = (std::max<Nanos>(patience, 0) + kMillisecond - 1) / kMillisecond;
  zmq_poll(items.data(), static_cast<int>(items.size()), milliseconds);
}

std::thread start_quiet_thread(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  // A fault that is blocked kills the process, whereas the wrapper's handler stops only this
  // thread.
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) {
    sigdelset(&all, fault);
  }
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto restore = [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> restored(&before, restore);
  return std::thread(std::move(body));
}

Connection::Connection(const Network& network, const Address& address, const Key& key) try
    : socket_(std::make_unique<zmq::socket_t>(open_socket(network, zmq::socket_type::dealer))) {
  const CurveKeys keys(key);
  set_key(*socket_, ZMQ_CURVE_SERVERKEY, keys.shown);
  set_key(*socket_, ZMQ_CURVE_PUBLICKEY, keys.shown);
  set_key(*socket_, ZMQ_CURVE_SECRETKEY, keys.secret);
  socket_->set(zmq::sockopt::ipv6, address.is_ipv6());
  // The sender's window bounds the queue; a mark would only make sends fail.
  socket_->set(zmq::sockopt::sndhwm, 0);
  monitor_ = std::make_unique<zmq::socket_t>(
      open_monitor(network, *socket_,
                   ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |
                       ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | ZMQ_EVENT_DISCONNECTED));
  socket_->connect("tcp://" + address.text());
} catch (const zmq::error_t& error) {
  throw InputError(fmt::format("cannot connect to {}: {}", address.text(), error.what()));
}

Connection::Connection(Connection&& other) noexcept = default;

Connection& Connection::operator=(Connection&& other) noexcept {
  std::swap(socket_, other.socket_);
  std::swap(monitor_, other.monitor_);
  std::swap(mishaps_, other.mishaps_);
  return *this;
}

Connection::~Connection() {
  if (socket_) {
    stop_monitor(*socket_);
  }
}

void Connection::send(const Message& message) {
  send_frame(*socket_, encode_message(message));
}

void Connection::send_chunk(std::uint64_t serial, std::shared_ptr<const std::string> chunk) {
  using Share = std::shared_ptr<const std::string>;
  auto* share = new Share(std::move(chunk));
  zmq::message_t frame(
      const_cast<char*>((*share)->data()), (*share)->size(),
      [](void* /*bytes*/, void* hint) { delete static_cast<Share*>(hint); }, share);
  if (send_frame(*socket_, encode_message(ChunkLabel{serial}), ZMQ_SNDMORE)) {
    zmq_msg_send(frame.handle(), socket_->handle(), ZMQ_DONTWAIT);
  }
}

std::optional<Message> Connection::receive() {
  for (auto frames = receive_frames(*socket_); !frames.empty(); frames = receive_frames(*socket_)) {
    if (auto message = decode_message(frames[0].to_string_view())) {
      return message;
    }
  }
  return std::nullopt;
}

Connection::Mishaps Connection::mishaps() {
  while (const auto event = next_event(*monitor_)) {
    (event->kind == ZMQ_EVENT_DISCONNECTED ? mishaps_.broken : mishaps_.rejected) = true;
  }
  return mishaps_;
}

void Connection::forget_mishaps() {
  mishaps();
  mishaps_ = {};
}

struct Listener::State {
  zmq::socket_t socket;
  zmq::socket_t authentication;
  zmq::socket_t monitor;
  std::vector<zmq::message_t> frames;
  Wakeup closing;
  std::atomic<bool> is_closing = false;
  std::thread doorkeeper;

  void keep_door(const Key& admitted, std::size_t most_connections) {
    std::set<int> open;
    const std::array<Pollable, 3> sources{
        {{&authentication}, {&monitor}, {.descriptor = closing.descriptor()}}};
    while (!is_closing) {
      wait_for_any(sources, kSecond);
      limit_connections(monitor, open, most_connections);
      authenticate(authentication, admitted);
    }
  }
};

Listener::Listener(const Network& network, const Address& address, const Key& key,
                   std::size_t most_connections) try
    : state_(std::make_unique<State>()) {
  const CurveKeys keys(key);
  state_->authentication = open_socket(network, zmq::socket_type::rep);
  state_->authentication.bind("inproc://zeromq.zap.01");

  zmq::socket_t& socket = state_->socket;
  socket = open_socket(network, zmq::socket_type::router);
  set_key(socket, ZMQ_CURVE_SECRETKEY, keys.secret);
  socket.set(zmq::sockopt::curve_server, true);
  socket.set(zmq::sockopt::zap_domain, "dprof");
  socket.set(zmq::sockopt::router_mandatory, true);
  socket.set(zmq::sockopt::ipv6, address.is_ipv6());
  socket.set(zmq::sockopt::backlog, kListenBacklog);
  socket.set(zmq::sockopt::rcvhwm, kQueuedMessagesPerPeer);
  state_->monitor = open_monitor(network, socket, ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED);
  socket.bind("tcp://" + address.text());
  state_->doorkeeper = start_quiet_thread([this, admitted = keys.shown, most_connections] {
    state_->keep_door(admitted, most_connections);
  });
} catch (const zmq::error_t& error) {
  throw InputError(fmt::format("cannot listen on {}: {}", address.text(), error.what()));
}

Listener::~Listener() {
  stop_monitor(state_->socket);
  state_->is_closing = true;
  state_->closing.raise();
  state_->doorkeeper.join();
}

std::uint16_t Listener::port() const {
  const std::string endpoint = state_->socket.get(zmq::sockopt::last_endpoint);
  return static_cast<std::uint16_t>(std::stoi(endpoint.substr(endpoint.rfind(':') + 1)));
}

std::optional<Incoming> Listener::receive() {
  auto& frames = state_->frames;
  frames = receive_frames(state_->socket);
  if (frames.size() < 2) {
    return std::nullopt;
  }
  return Incoming{.peer = frames[0].to_string(),
                  .message = decode_message(frames[1].to_string_view()),
                  .chunk = frames.size() > 2 ? frames[2].to_string_view() : std::string_view()};
}

bool Listener::send(const PeerId& peer, const Message& message) {
  if (!send_frame(state_->socket, peer, ZMQ_SNDMORE)) {
    return errno != EHOSTUNREACH;
  }
  send_frame(state_->socket, encode_message(message));
  return true;
}

Pollable Listener::pollable() const {
  return {&state_->socket};
}

}  // namespace dprof::transport
