// The two kinds of failure that a user can fix. A message names the file or option, the cause and
// the remedy, on one line.
#pragma once

#include <stdexcept>

namespace dprof {

/// Input or output that cannot be used. `dprof` exits with status 1.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A wrong command line. `dprof` exits with status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace dprof
