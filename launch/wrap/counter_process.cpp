#include "launch/wrap/counter_process.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "launch/wrap/side_process.h"
#include "transport/this_host.h"

namespace dprof::launch {
namespace {

// The host's sampler waits 500 ms for its last readings, and may only just have been started.
constexpr int kLastCountersPatienceMs = 1000;

bool becomes_readable(int descriptor, int timeout_ms) {
  pollfd wait{descriptor, POLLIN, 0};
  return ::poll(&wait, 1, timeout_ms) > 0;
}

}  // namespace

CounterProcess::CounterProcess(const std::vector<std::string>& words) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return;
  }
  socket_ = transport::Descriptor(ends[0]);
  const transport::Descriptor far_end(ends[1]);
  pid_ = start_side_process({.program = "/proc/self/exe", .words = words, .input = far_end.get()});
}

void CounterProcess::request() {
  send(socket_.get(), "?", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void CounterProcess::poll(Batch& batch) {
  std::array<char, 16 << 10> buffer;
  ssize_t length = 0;
  while ((length = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0) {
    received_.append(buffer.data(), length);
  }
  // A child that ends with requests unread resets the connection.
  const bool has_ended = length == 0 || errno == ECONNRESET;
  for (auto header = read_chunk_header(received_);
       header && header->chunk_bytes() <= received_.size(); header = read_chunk_header(received_)) {
    decode_chunk(std::string_view(received_).substr(0, header->chunk_bytes()), batch);
    received_.erase(0, header->chunk_bytes());
  }
  if (has_ended) {
    socket_ = transport::Descriptor();
    int status = 0;
    if (pid_ < 0 || (waitpid(pid_, &status, 0) == pid_ && status != 0)) {
      batch.add_quality("counter_sampler_crashes", 1);
    }
  }
}

void CounterProcess::hang_up() {
  shutdown(socket_.get(), SHUT_WR);
}

void CounterProcess::finish(Batch& batch) {
  hang_up();
  while (socket_.is_open() && becomes_readable(socket_.get(), kLastCountersPatienceMs)) {
    poll(batch);
  }
}

WrapperLink::WrapperLink(std::string_view name) : encoder_(new_process_id(), kUnknown) {
  prctl(PR_SET_NAME, std::string(name).c_str());
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
}

void WrapperLink::send(const Batch& rows) {
  for (const std::string& chunk : encoder_.encode(rows)) {
    ::send(STDIN_FILENO, chunk.data(), chunk.size(), MSG_NOSIGNAL);
  }
}

bool WrapperLink::receive(int timeout_ms) {
  if (!becomes_readable(STDIN_FILENO, timeout_ms)) {
    return false;
  }
  std::array<char, 1024> requests;
  has_hung_up_ = recv(STDIN_FILENO, requests.data(), requests.size(), 0) <= 0;
  return !has_hung_up_;
}

bool WrapperLink::pause(Nanos length) {
  const LocalTime end = transport::local_now() + length;
  for (Nanos left = length; !has_hung_up_ && left > 0; left = end - transport::local_now()) {
    receive(static_cast<int>(left / kMillisecond) + 1);
  }
  return !has_hung_up_;
}

bool WrapperLink::await_request() {
  while (!has_hung_up_ && !receive(-1)) {
  }
  return !has_hung_up_;
}

}  // namespace dprof::launch
