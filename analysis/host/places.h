// Finds the lines of the user's program that hold a rank's time, or the time that it has over
// another rank or another step.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/host/code_profile.h"
#include "analysis/model/finding.h"

namespace dprof::analysis {

struct Place {
  Where where;       ///< The user's innermost frame, or a library's if the stack has no other.
  std::string call;  ///< The function under it that takes the time; "" if there is none in Python.
  std::string_view purpose;  ///< See `purpose.h`.
  std::string stack;         ///< The commonest one there.
  StackTime time;
  double usual_ns = 0;

  /// "data.py:88, in `decode_image`, calling `Image.open`"
  std::string describe() const;
  bool is_mostly_asleep() const { return 2 * time.asleep_ns > time.ns; }
};

/// What a rank did, beside what is usual for as many steps.
struct CodeComparison {
  CodeProfile late;  ///< The part of `own` in which the delay is known to lie.
  CodeProfile own;
  CodeProfile usual;
  double delay_ns = 0;
};

/// The few places that hold a good part of the delay, beyond the luck of sampling; largest first.
std::vector<Place> find_delaying_places(CodeComparison comparison);

/// The line that holds most time, if it has enough samples.
std::optional<Place> find_busiest_place(const CodeProfile& profile);

/// The user's innermost frame of one stack, and the function that it calls.
Place place_in(const std::string& stack);

}  // namespace dprof::analysis
