#include "collector/host/pm/cupti.h"

#include <fmt/format.h>

namespace dprof::collector::pm {

Cupti::Cupti(const std::string& path) : library_{path.c_str()} {
  if (path.empty() || !library_) {
    throw Unavailable("CUPTI was not found", "set DPROF_CUPTI to its path");
  }
}

void Cupti::refuse(const char* function, int result) const {
  switch (result) {
    case SharedLibrary::kNoSuchFunction:
      throw Unavailable("this CUPTI cannot sample counters",
                        "use that of CUDA 12.6 or later; DPROF_CUPTI chooses one");
    case kNoPermission:
    case kNoPermissionInVirtualMachine:
      throw Unavailable("the driver keeps the GPU's counters for administrators",
                        "ask for the nvidia module's option NVreg_RestrictProfilingToAdminUsers=0, "
                        "or give the container CAP_SYS_ADMIN");
    case kHardwareBusy:
      throw Busy("another tool, such as DCGM or Nsight, holds the GPU's counters",
                 "end it, or pause DCGM with `dcgmi profile --pause`");
    default:
      const char* text = "an unknown error";
      library_.call(kResultText, result, &text);
      throw Unavailable(fmt::format("{} answered {}", function, text),
                        "counters need a Turing or later GPU, without MIG or vGPU, and no other "
                        "tool using them; pause DCGM with `dcgmi profile --pause`");
  }
}

}  // namespace dprof::collector::pm
