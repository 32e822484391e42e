// An HTTP server for requests that have no body. cpp-httplib buffers a request line or a header of
// any length before it looks at it, so anyone who can reach the port could fill the host's memory.
// This server reads each request itself, up to a limit, and gives the library only that.
#pragma once

#include <httplib.h>

namespace dprof::transport {

/// For the request line and the headers together. A browser sends the cookies of every other
/// program on localhost too, which can take several KiB.
constexpr std::size_t kMostRequestBytes = std::size_t{16} << 10;

class BoundedServer : public httplib::Server {
 public:
  explicit BoundedServer(std::size_t threads);

 private:
  bool process_and_close_socket(socket_t socket) override;
  /// Returns whether the connection can take another request.
  bool answer(socket_t socket, std::string_view head, bool is_last);
};

}  // namespace dprof::transport
