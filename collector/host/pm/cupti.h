// Calls the functions of `interface.h`, and turns CUPTI's refusals into reasons and remedies.
#pragma once

#include <string>

#include "collector/host/pm/interface.h"
#include "collector/host/unavailable.h"

namespace dprof::collector::pm {

/// Another tool has the GPU's counters, and may give them back.
class Busy : public Unavailable {
 public:
  using Unavailable::Unavailable;
};

class Cupti {
 public:
  /// Throws Unavailable.
  explicit Cupti(const std::string& path);

  const SharedLibrary& library() const { return library_; }

  /// Whether it succeeded.
  template <class Call>
  bool attempt(Call call) const {
    return send(call) == 0;
  }

  /// Returns the structure with CUPTI's answer in it. Throws Unavailable on any error but the
  /// `harmless` one.
  template <class Call>
  Call operator()(Call call, int harmless = 0) const {
    if (const int result = send(call); result != 0 && result != harmless) {
      refuse(Call::kName, result);
    }
    return call;
  }

 private:
  template <class Call>
  int send(Call& call) const {
    if constexpr (requires { Call::kPadding; }) {
      call.size = sizeof(Call) - Call::kPadding;
    }
    return library_.call(VendorFunction<Call*>{Call::kName}, &call);
  }
  [[noreturn]] void refuse(const char* function, int result) const;

  SharedLibrary library_;
};

}  // namespace dprof::collector::pm
