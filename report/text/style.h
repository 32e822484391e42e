// What the place that text goes to can show. Bars and colour are for terminals only.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace dprof::report {

enum class Colour : std::uint8_t { kBold, kDim, kRed, kGreen, kYellow, kBlue, kCyan };

struct Style {
  std::size_t columns = 100;
  bool bars = false;
  bool colour = false;

  /// For a file descriptor, heeding NO_COLOR and TERM=dumb.
  static Style of_descriptor(int descriptor);

  std::string paint(Colour with, std::string_view text) const;
};

}  // namespace dprof::report
