#include "report/text/style.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace dprof::report {

Style Style::of_descriptor(int descriptor) {
  // Prose is hard to read in lines longer than this, and tables do not fit in shorter ones.
  constexpr std::size_t kWidest = 120;
  constexpr std::size_t kNarrowest = 60;
  Style style;
  const char* terminal = std::getenv("TERM");
  if (isatty(descriptor) == 0 || (terminal != nullptr && std::string_view(terminal) == "dumb")) {
    return style;
  }
  const char* no_colour = std::getenv("NO_COLOR");
  style.bars = true;
  style.colour = no_colour == nullptr || *no_colour == '\0';
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col != 0) {
    style.columns = std::clamp<std::size_t>(size.ws_col, kNarrowest, kWidest);
  }
  return style;
}

std::string Style::paint(Colour with, std::string_view text) const {
  static constexpr std::array kCodes = {1, 2, 31, 32, 33, 34, 36};
  if (!colour || text.empty()) {
    return std::string(text);
  }
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<std::size_t>(with)), text);
}

}  // namespace dprof::report
