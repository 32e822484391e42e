// Gives an imported process's launches their origins, from the modules and operators around them.
// Those may come anywhere in a file, so they are kept until its end.
#pragma once

#include <deque>

#include "trace/import/operation_links.h"
#include "trace/origin_tracker.h"
#include "trace/run.h"

namespace dprof::import {

class OriginLinks {
 public:
  /// A module's name is joined to that of the module around it.
  void add(LocalInterval interval, ThreadId thread, const Scope& scope);
  LaunchOrigins link(std::deque<CallSite> calls);

 private:
  struct KeptScope {
    LocalInterval interval;
    ThreadId thread = 0;
    std::int64_t sequence = kUnknown;
    StringId module;
    StringId operator_name;
    StringId shapes;
  };

  std::deque<KeptScope> scopes_;
  StringTable texts_;
};

}  // namespace dprof::import
