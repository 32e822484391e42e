// Finds the definitions that this library's exports hide.
//
// A process can hold several: Python loads each module's libraries locally, and a solver's serial
// build brings stubs of MPI that only it should reach.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <cstdint>
#include <optional>

namespace dprof::inject::mpi {

/// Every real MPI has it, and stubs do not.
constexpr const char* kIdentitySymbol = "PMPI_Get_version";

Dl_info object_holding(const void* address);
bool is_in_fortran_binding(const void* address);

/// The process's main definition: that of another preloaded tool, or MPI's own, even if that was
/// loaded locally. Null if none.
void* find_next(const char* name);

/// Where a call would have gone without this library.
struct Target {
  void* function = nullptr;
  const void* identity = nullptr;  ///< The kIdentitySymbol that its library sees; null for a stub.
};

/// One symbol's targets, for each stretch of code that has called it.
class Routes {
 public:
  Target find(const char* name, const void* caller);

 private:
  struct Route {
    std::uintptr_t first = 0;
    std::uintptr_t last = 0;
    Target target;
    /// How many objects had been unloaded. After another, its code's addresses may be reused.
    std::optional<std::uint64_t> unloads;
    Route* older = nullptr;
  };

  std::atomic<Route*> newest_{};  ///< Never freed.
};

}  // namespace dprof::inject::mpi
