// Tells a signal that was sent to the wrapper alone from one sent to its whole process group.
//
// The command shares that group, so it must be passed the first kind and not the second: a program
// that gets SIGINT twice often skips its checkpoint. The kernel does not say which kind a signal
// was, so a third, idle member of the group is asked whether it got the signal too.
#pragma once

#include "transport/descriptor.h"

namespace dprof::launch {

class SignalWitness {
 public:
  /// All signals must be blocked. The witness ends when this object or its process does.
  SignalWitness();

  /// False when in doubt, since a signal delivered twice does less harm than one withheld.
  bool also_received(int signal);

 private:
  transport::Descriptor socket_;
};

}  // namespace dprof::launch
