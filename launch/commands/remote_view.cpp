#include "launch/commands/remote_view.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <cstring>
#include <system_error>

#include "trace/child_process.h"
#include "trace/errors.h"
#include "trace/import/scratch_folder.h"
#include "trace/units.h"
#include "transport/descriptor.h"

namespace dprof::launch {
namespace {

using transport::Descriptor;

constexpr std::string_view kSshScheme = "ssh://";
constexpr std::string_view kLoopbackUrl = "http://127.0.0.1:";
constexpr int kShellFoundNoCommand = 127;

struct RemoteInput {
  std::string host;  ///< As ssh takes it: "ssh://user@host:port".
  std::string path;
};

RemoteInput parse_remote_input(const std::string& operand) {
  const std::size_t slash = operand.find('/', kSshScheme.size());
  if (!is_remote_input(operand) || slash == std::string::npos || slash == kSshScheme.size() ||
      operand[kSshScheme.size()] == '-') {
    throw UsageError(fmt::format("'{}' is not of the form ssh://[USER@]HOST[:PORT]/PATH", operand));
  }
  // A command starts in the home folder.
  const std::string path = operand.substr(slash);
  return {operand.substr(0, slash), path.starts_with("/~/") ? "." + path.substr(2) : path};
}

std::string path_on(const std::string& host, const std::string& operand) {
  const RemoteInput input = parse_remote_input(operand);
  if (input.host != host) {
    throw UsageError(fmt::format("{} and {} are two hosts; give one", host, input.host));
  }
  return input.path;
}

std::string remote_command(const Arguments& arguments, const std::string& host) {
  const std::string program = arguments.text("remote-dprof");
  std::string command =
      quoted_for_shell(program.starts_with("~/") ? "." + program.substr(1) : program) +
      " view --until-input-ends";
  for (const auto& [option, values] : arguments.given) {
    for (const std::string& value : values) {
      if (option != "port" && option != "remote-dprof") {
        const bool is_input = option == "baseline" && is_remote_input(value);
        command += " " + quoted_for_shell(fmt::format("--{}={}", option,
                                                      is_input ? path_on(host, value) : value));
      }
    }
  }
  for (const std::string& operand : arguments.operands) {
    command += " " + quoted_for_shell(path_on(host, operand));
  }
  return command;
}

/// `wanted`, or any if that is 0. It is looked for before the login, which may ask for a password.
int free_local_port(int wanted) {
  const Descriptor probe(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  ::setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  sockaddr_in address{AF_INET, htons(wanted), {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (::bind(probe.get(), generic, size) != 0 || ::getsockname(probe.get(), generic, &size) != 0) {
    throw InputError(fmt::format("cannot listen on 127.0.0.1:{}: {}; choose another with --port",
                                 wanted, std::strerror(errno)));
  }
  return ntohs(address.sin_port);
}

/// An ssh whose input is a pipe that only this process holds. However this process ends, the
/// remote viewer then sees its input end, and leaves.
class SshProcess {
 public:
  explicit SshProcess(std::vector<std::string> words) {
    std::array<Descriptor, 2> input = new_pipe();
    std::array<Descriptor, 2> output = new_pipe();
    words.insert(words.begin(), "ssh");
    try {
      pid_ = start_child(std::move(words),
                         {{STDIN_FILENO, input[0].get()}, {STDOUT_FILENO, output[1].get()}});
    } catch (const std::system_error& error) {
      throw InputError(fmt::format("cannot start ssh: {}; install OpenSSH's client", error.what()));
    }
    input_ = std::move(input[1]);
    output_ = std::move(output[0]);
  }

  /// Null at the end of its output, or if a signal came first.
  std::optional<std::string> read_line() const {
    std::string line;
    for (char letter = 0; ::read(output_.get(), &letter, 1) == 1; line += letter) {
      if (letter == '\n') {
        return line;
      }
    }
    return std::nullopt;
  }

  /// Its exit status; -1 if a signal ended it, or this wait.
  int wait() const {
    int status = 0;
    return ::waitpid(pid_, &status, 0) == pid_ && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  void stop() const { ::kill(pid_, SIGTERM); }

 private:
  static std::array<Descriptor, 2> new_pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
      throw InputError(fmt::format("cannot start ssh: {}", std::strerror(errno)));
    }
    return {Descriptor(ends[0]), Descriptor(ends[1])};
  }

  pid_t pid_ = 0;
  Descriptor input_;
  Descriptor output_;
};

volatile std::sig_atomic_t stopping_signal = 0;

/// Makes these signals interrupt a wait instead of ending the process, which has a folder to
/// remove.
void catch_stopping_signals() {
  struct sigaction action {};
  action.sa_handler = [](int number) { stopping_signal = number; };
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before {};
    if (::sigaction(number, nullptr, &before) == 0 && before.sa_handler != SIG_IGN) {
      ::sigaction(number, &action, nullptr);
    }
  }
}

struct RemoteAddress {
  int port = 0;
  std::string rest;  ///< "/?token=…"
};

/// Passes over whatever the login's scripts print first.
std::optional<RemoteAddress> read_remote_address(const SshProcess& session) {
  while (const std::optional<std::string> line = session.read_line()) {
    const std::size_t url = line->find(kLoopbackUrl);
    const std::size_t rest = line->find("/?token=", url);
    RemoteAddress address;
    if (rest != std::string::npos &&
        std::from_chars(&(*line)[url + kLoopbackUrl.size()], &(*line)[rest], address.port).ptr ==
            &(*line)[rest]) {
      address.rest = printable(line->substr(rest));
      return address;
    }
  }
  return std::nullopt;
}

/// The viewer's port is known only once it runs, so the tunnel is added to the open connection.
void add_tunnel(const SshProcess& session, const std::string& control, int here, int there) {
  const SshProcess request({"-F", "/dev/null", "-S", control, "-O", "forward", "-L",
                            fmt::format("127.0.0.1:{}:127.0.0.1:{}", here, there), "viewer"});
  if (request.wait() != 0 && stopping_signal == 0) {
    session.stop();
    throw InputError(
        fmt::format("ssh could not forward port {}; choose another with --port", here));
  }
}

}  // namespace

bool is_remote_input(const std::string& operand) {
  return operand.starts_with(kSshScheme);
}

int view_remotely(const Arguments& arguments,
                  const std::function<void(const std::string& url)>& on_ready) {
  const std::string host = parse_remote_input(arguments.operands.front()).host;
  const std::string command = remote_command(arguments, host);
  const int port = free_local_port(static_cast<int>(arguments.integer("port", 0, 65535)));
  catch_stopping_signals();
  std::optional<import::ScratchFolder> scratch(std::in_place);
  const std::string control = scratch->path() / "ssh";
  const SshProcess session({"-T", "-o", "ControlMaster=yes", "-o", "ControlPersist=no", "-o",
                            "RemoteCommand=none", "-o", "ServerAliveInterval=30", "-S", control,
                            "--", host, command});
  const std::optional<RemoteAddress> address = read_remote_address(session);
  if (address) {
    add_tunnel(session, control, port, address->port);
    on_ready(fmt::format("{}{}{}", kLoopbackUrl, port, address->rest));
  }
  scratch.reset();

  const int status = stopping_signal == 0 ? session.wait() : -1;
  if (stopping_signal != 0) {
    session.stop();
    std::signal(stopping_signal, SIG_DFL);
    std::raise(stopping_signal);
  }
  if (status == kShellFoundNoCommand) {
    throw InputError(fmt::format("{} has no '{}'; give its path there with --remote-dprof", host,
                                 arguments.text("remote-dprof")));
  }
  // The remote dprof has said what was wrong with its input or its options.
  if (!address && (status == 1 || status == 2)) {
    return status;
  }
  throw InputError(address
                       ? fmt::format("the viewer on {}, or the connection to it, has ended", host)
                       : fmt::format("the viewer did not start on {}", host));
}

}  // namespace dprof::launch
