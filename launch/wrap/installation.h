// Where dprof's other parts are. The build tree and every installed tree have the same layout.
#pragma once

#include <filesystem>

namespace dprof::launch {

inline std::filesystem::path own_executable() {
  return std::filesystem::read_symlink("/proc/self/exe");
}

inline std::filesystem::path dprof_executable() {
  return own_executable().parent_path() / "dprof";
}

/// Holds the injected libraries and the programs that users do not run themselves.
inline std::filesystem::path library_directory() {
  return own_executable().parent_path().parent_path() / "lib" / "dprof";
}

}  // namespace dprof::launch
