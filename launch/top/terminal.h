// Takes over the terminal for a full-screen view, and always gives it back.
#pragma once

#include <termios.h>

#include <cstddef>
#include <optional>
#include <string>

#include "trace/types.h"

namespace dprof::launch {

/// There is one terminal, so at most one of these may exist.
class FullScreen {
 public:
  FullScreen();
  FullScreen(const FullScreen&) = delete;
  FullScreen& operator=(const FullScreen&) = delete;
  ~FullScreen();

  static std::size_t lines();
  static void draw(const std::string& frame);
  /// Waits that long. False, at once, if the user pressed q or a signal asks us to end.
  bool wait(Nanos length) const;

 private:
  std::optional<termios> saved_;  ///< Of standard input, if that is a terminal.
};

}  // namespace dprof::launch
