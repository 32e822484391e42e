// collect SETTINGS OUTPUT COMMAND...: runs a command under the collector alone, and writes every
// row as a line of JSON. SETTINGS is ring::Settings::pack. Exits as a shell would report the
// command.
//
// The command may steer it by writing a byte to the pipe COLLECT_ORDERS, which is answered on
// COLLECT_ANSWERS once done: '0' to '2' set the level, 'p' pauses draining, 'r' resumes it, 'd'
// drains.

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "collector/stream/listener.h"
#include "tests/collector/programs/row_printer.h"

namespace dprof::collector {
namespace {

class Collection {
 public:
  Collection(Listener& listener, std::FILE* output) : listener_(&listener), output_(output) {}

  void drain(bool last) {
    for (auto& process : listener_->accept()) {
      fmt::print(output_, "{{\"table\":\"attached\",\"process\":{},\"pid\":{},\"rank\":\"{}\"}}\n",
                 processes_.size(), process->pid(), process->variable("RANK").value_or(""));
      processes_.push_back(std::move(process));
    }
    for (const std::string& refusal : listener_->take_refusals()) {
      fmt::print(stderr, "{}\n", refusal);
    }
    for (std::size_t index = 0; index < processes_.size() && (last || !paused_); ++index) {
      if (std::unique_ptr<TracedProcess>& process = processes_[index]) {
        const bool ended = last || !process->alive();
        Batch batch;
        ended ? process->finish(batch) : process->drain(batch);
        RowPrinter(output_, batch, index).print_all();
        if (ended) {
          process.reset();
        }
      }
    }
    std::fflush(output_);
  }

  void obey(char order) {
    paused_ = order == 'p' || (paused_ && order != 'r');
    drain(false);
    for (const auto& process : processes_) {
      if (process && order >= '0' && order <= '2') {
        process->set_level(static_cast<CaptureLevel>(order - '0'));
      }
    }
  }

 private:
  Listener* listener_;
  std::FILE* output_;
  std::vector<std::unique_ptr<TracedProcess>> processes_;
  bool paused_ = false;
};

/// Launchers close inherited descriptors, so the command opens it by its path.
std::array<int, 2> named_pipe(const char* variable) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    std::abort();
  }
  setenv(variable, fmt::format("/proc/{}/fd/{}", getpid(), ends[0]).c_str(), 1);
  return ends;
}

pid_t start_command(char** command, const Listener& listener) {
  const pid_t child = fork();
  if (child == 0) {
    for (const auto& [name, value] : listener.environment()) {
      setenv(name.c_str(), value.c_str(), 1);
    }
    execvp(command[0], command);
    _exit(127);
  }
  return child;
}

int collect(char** arguments) {
  const auto programs = std::filesystem::canonical("/proc/self/exe").parent_path();
  Listener listener(programs.parent_path() / "lib" / "dprof",
                    ring::Settings::unpack(std::strtoull(arguments[0], nullptr, 10)));
  Collection collection(listener, std::fopen(arguments[1], "we"));
  setenv("COLLECT_OUTPUT", arguments[1], 1);
  const int orders = named_pipe("COLLECT_ORDERS")[0];
  const int answers = named_pipe("COLLECT_ANSWERS")[1];
  const pid_t child = start_command(&arguments[2], listener);
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    std::array<pollfd, 2> watched = {{{orders, POLLIN, 0}, {listener.fd(), POLLIN, 0}}};
    poll(watched.data(), watched.size(), 20);
    if (char order = 0; watched[0].revents != 0 && read(orders, &order, 1) == 1) {
      collection.obey(order);
      if (write(answers, &order, 1) != 1) {
        std::abort();
      }
    } else {
      collection.drain(false);
    }
  }
  collection.drain(true);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace
}  // namespace dprof::collector

int main(int argc, char** argv) {
  return argc < 4 ? 2 : dprof::collector::collect(argv + 1);
}
