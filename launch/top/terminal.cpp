#include "launch/top/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

namespace dprof::launch {
namespace {

volatile std::sig_atomic_t asked_to_end = 0;

void put(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace

FullScreen::FullScreen() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    std::signal(signal, [](int) { asked_to_end = 1; });
  }
  if (termios mode{}; tcgetattr(STDIN_FILENO, &mode) == 0) {
    saved_ = mode;
    mode.c_lflag &= ~(ICANON | ECHO);
    mode.c_cc[VSUSP] = _POSIX_VDISABLE;
    tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  }
  put("\x1b[?1049h\x1b[?25l\x1b[?7l");  // The alternate screen, no cursor, no line wrap.
}

FullScreen::~FullScreen() {
  put("\x1b[?7h\x1b[?25h\x1b[?1049l");
  if (saved_) {
    tcsetattr(STDIN_FILENO, TCSANOW, &*saved_);
  }
}

std::size_t FullScreen::lines() {
  constexpr std::size_t kUsualLines = 24;
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row != 0 ? size.ws_row
                                                                          : kUsualLines;
}

// Overwrites the last frame line by line, since clearing the screen first would flicker.
void FullScreen::draw(const std::string& frame) {
  std::string codes = "\x1b[H";
  for (const char letter : frame) {
    codes += letter == '\n' ? "\x1b[K" : "";
    codes += letter;
  }
  put(codes + "\x1b[J");
}

bool FullScreen::wait(Nanos length) const {
  pollfd keys{saved_ ? STDIN_FILENO : -1, POLLIN, 0};
  char key = 0;
  if (asked_to_end == 0 && poll(&keys, 1, static_cast<int>(length / kMillisecond)) > 0 &&
      read(STDIN_FILENO, &key, 1) <= 0) {
    return false;
  }
  return asked_to_end == 0 && key != 'q';
}

}  // namespace dprof::launch
