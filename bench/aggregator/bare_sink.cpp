// bare_sink KEY_FILE OUTPUT: the baseline, which only copies frames from a CURVE socket to a file.
// It prints its address, and echoes a message of one frame, by which a sender knows it has caught
// up.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <zmq.hpp>

#include "transport/key.h"

int main(int argc, char** argv) {
  if (argc != 3) {
    return 2;
  }
  const auto secret = dprof::transport::load_or_create_key(argv[1]).key.derive("curve");
  const int file = open(argv[2], O_WRONLY | O_CREAT | O_TRUNC, 0644);
  zmq::context_t context;
  zmq::socket_t socket(context, zmq::socket_type::router);
  socket.set(zmq::sockopt::curve_server, true);
  socket.set(zmq::sockopt::curve_secretkey, zmq::buffer(secret.bytes));
  socket.set(zmq::sockopt::backlog, 4096);
  socket.bind("tcp://127.0.0.1:*");
  std::fprintf(stderr, "listening on %s;\n", socket.get(zmq::sockopt::last_endpoint).c_str() + 6);

  zmq::message_t peer;
  zmq::message_t frame;
  while (socket.recv(peer) && socket.recv(frame)) {
    if (!frame.more()) {
      socket.send(peer, zmq::send_flags::sndmore);
      socket.send(frame, zmq::send_flags::none);
    } else if (!socket.recv(frame) || write(file, frame.data(), frame.size()) < 0) {
      return 1;
    }
  }
  return 0;
}
