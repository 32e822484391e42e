#include "transport/http/bounded_server.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <chrono>

namespace dprof::transport {
namespace {

using Clock = std::chrono::steady_clock;

/// A connection holds a thread, so it gets this long to send a request or to take more of an
/// answer.
constexpr std::chrono::seconds kPatience{5};
constexpr std::string_view kEndOfHead = "\r\n\r\n";

bool is_ready(socket_t socket, short event, Clock::time_point deadline) {
  for (pollfd watched{socket, event, 0};;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    const int ready = left < 0 ? 0 : ::poll(&watched, 1, static_cast<int>(left));
    if (ready >= 0 || errno != EINTR) {
      return ready > 0;
    }
  }
}

/// Reads from a request that has arrived whole, and writes to its socket.
class RequestStream : public httplib::Stream {
 public:
  RequestStream(socket_t socket, std::string_view head) : socket_(socket), unread_(head) {}

  ssize_t read(char* bytes, std::size_t size) override {
    const std::size_t count = unread_.copy(bytes, size);
    unread_.remove_prefix(count);
    return static_cast<ssize_t>(count);
  }

  ssize_t write(const char* bytes, std::size_t size) override {
    for (std::string_view rest(bytes, size); !rest.empty();) {
      if (!wait_writable()) {
        return -1;
      }
      const ssize_t sent = ::send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      if (sent < 0 && errno != EAGAIN && errno != EINTR) {
        return -1;
      }
      rest.remove_prefix(std::max<ssize_t>(sent, 0));
    }
    return static_cast<ssize_t>(size);
  }

  bool is_readable() const override { return !unread_.empty(); }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return socket_; }

  // Releases of the library differ in which of these they declare.
  // NOLINTBEGIN(modernize-use-override)
#ifdef __clang__
#pragma clang diagnostic ignored "-Winconsistent-missing-override"
#endif
  bool is_writable() const {
    return wait_writable();
  }
  bool wait_readable() const {
    return is_readable();
  }
  bool wait_writable() const {
    return is_ready(socket_, POLLOUT, Clock::now() + kPatience);
  }
  time_t duration() const {
    return 0;
  }
  // NOLINTEND(modernize-use-override)

 private:
  socket_t socket_;
  std::string_view unread_;
};

/// Receives until `received` holds a request's line and headers, and returns their size. Returns 0
/// if the limit, the time or the connection ends first.
std::size_t receive_head(socket_t socket, std::string& received) {
  const Clock::time_point deadline = Clock::now() + kPatience;
  std::array<char, 4096> part{};
  while (received.find(kEndOfHead) == std::string::npos) {
    const std::size_t room = std::min(part.size(), kMostRequestBytes - received.size());
    const ssize_t count =
        room > 0 && is_ready(socket, POLLIN, deadline) ? ::recv(socket, part.data(), room, 0) : 0;
    if (count <= 0) {
      return 0;
    }
    received.append(part.data(), count);
  }
  return received.find(kEndOfHead) + kEndOfHead.size();
}

bool announces_body(std::string head) {
  constexpr std::string_view kLength = "\ncontent-length:";
  std::ranges::transform(head, head.begin(), [](unsigned char c) { return std::tolower(c); });
  const std::size_t length = head.find(kLength);
  return head.find("\ntransfer-encoding:") != std::string::npos ||
         (length != std::string::npos &&
          head[head.find_first_not_of(" \t0", length + kLength.size())] != '\r');
}

void refuse_request(socket_t socket, std::string_view status) {
  const std::string reason = fmt::format(
      "dprof takes requests of at most {} KiB, and without a body\n", kMostRequestBytes >> 10);
  const std::string response = fmt::format(
      "HTTP/1.1 {}\r\nConnection: close\r\nContent-Type: text/plain\r\nContent-Length: "
      "{}\r\n\r\n{}",
      status, reason.size(), reason);
  RequestStream(socket, {}).write(response.data(), response.size());
}

}  // namespace

BoundedServer::BoundedServer(std::size_t threads) {
  new_task_queue = [threads] { return new httplib::ThreadPool(threads); };
  // The library's default, SO_REUSEPORT, would let two servers answer on one port by turns.
  set_socket_options([](int socket) {
    const int yes = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
}

bool BoundedServer::process_and_close_socket(socket_t socket) {
  std::string received;
  for (std::size_t left = keep_alive_max_count_; left > 0 && svr_sock_ != INVALID_SOCKET; --left) {
    const std::size_t size = receive_head(socket, received);
    const std::string head = received.substr(0, size);
    if (head.empty() && received.size() == kMostRequestBytes) {
      refuse_request(socket, received.find('\n') == std::string::npos
                                 ? "414 URI Too Long"
                                 : "431 Request Header Fields Too Large");
    }
    if (head.empty() || !answer(socket, head, left == 1)) {
      break;
    }
    received.erase(0, head.size());
  }
  ::shutdown(socket, SHUT_RDWR);
  ::close(socket);
  return true;
}

bool BoundedServer::answer(socket_t socket, std::string_view head, bool is_last) {
  if (announces_body(std::string(head))) {
    refuse_request(socket, "413 Content Too Large");
    return false;
  }
  RequestStream stream(socket, head);
  bool is_closed = false;
  // Later releases of the library take the two ends' addresses, which no route here reads.
  const auto process = [&](auto& server) {
    if constexpr (requires { server.process_request(stream, is_last, is_closed, nullptr); }) {
      return server.process_request(stream, is_last, is_closed, nullptr);
    } else {
      return server.process_request(stream, "", 0, "", 0, is_last, is_closed, nullptr);
    }
  };
  return process(*this) && !is_closed;
}

}  // namespace dprof::transport
