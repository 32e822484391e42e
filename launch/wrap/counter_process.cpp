#include "launch/wrap/counter_process.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "launch/wrap/side_process.h"
#include "trace/chunk.h"

namespace dprof::launch {
namespace {

constexpr int kSendCountersEveryMs = 250;
// The sampler itself waits 500 ms for its last readings, and may only just have been started.
constexpr int kLastCountersPatienceMs = 1000;

// The words of its command line. The listed GPUs follow.
enum CounterWord : std::uint8_t { kNicsWord, kGpusWord, kFirstListedGpu };

bool becomes_readable(int descriptor, int timeout_ms) {
  pollfd wait{descriptor, POLLIN, 0};
  return ::poll(&wait, 1, timeout_ms) > 0;
}

}  // namespace

void counter_main(const std::vector<std::string>& words) {
  prctl(PR_SET_NAME, kCounterProcessName.data());
  // Signals to the job's process group are for the job. This process ends when the wrapper does.
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  collector::CounterSampler sampler(
      {.nics = words.at(kNicsWord) == "nics",
       .gpus = {.all = words.at(kGpusWord) == "all-gpus",
                .listed = {words.begin() + kFirstListedGpu, words.end()}}});
  ChunkEncoder encoder(new_process_id(), kUnknown);
  for (bool last = false; !last;) {
    Batch rows;
    last = becomes_readable(STDIN_FILENO, kSendCountersEveryMs);
    if (last) {
      sampler.finish(rows);
    } else {
      sampler.poll(rows);
    }
    for (const std::string& chunk : encoder.encode(rows)) {
      send(STDIN_FILENO, chunk.data(), chunk.size(), MSG_NOSIGNAL);
    }
  }
  // Nothing is destroyed, since a source's thread may still be inside its driver.
  _exit(0);
}

CounterProcess::CounterProcess(const collector::CounterOptions& options) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return;
  }
  socket_ = transport::Descriptor(ends[0]);
  const transport::Descriptor far_end(ends[1]);
  std::vector<std::string> words{std::string(kCounterProcessName),
                                 options.nics ? "nics" : "no-nics",
                                 options.gpus.all ? "all-gpus" : "listed-gpus"};
  words.insert(words.end(), options.gpus.listed.begin(), options.gpus.listed.end());
  pid_ = start_side_process({.program = "/proc/self/exe", .words = words, .input = far_end.get()});
}

void CounterProcess::poll(Batch& batch) {
  std::array<char, 16 << 10> buffer;
  ssize_t length = 0;
  while ((length = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0) {
    received_.append(buffer.data(), length);
  }
  for (auto header = read_chunk_header(received_);
       header && header->chunk_bytes() <= received_.size(); header = read_chunk_header(received_)) {
    decode_chunk(std::string_view(received_).substr(0, header->chunk_bytes()), batch);
    received_.erase(0, header->chunk_bytes());
  }
  if (length == 0) {
    socket_ = transport::Descriptor();
    int status = 0;
    if (pid_ < 0 || (waitpid(pid_, &status, 0) == pid_ && status != 0)) {
      batch.add_quality("counter_sampler_crashes", 1);
    }
  }
}

void CounterProcess::finish(Batch& batch) {
  shutdown(socket_.get(), SHUT_WR);
  while (socket_.is_open() && becomes_readable(socket_.get(), kLastCountersPatienceMs)) {
    poll(batch);
  }
}

}  // namespace dprof::launch
