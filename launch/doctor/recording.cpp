#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstring>

#include "collector/ring/layout.h"
#include "launch/cli/help.h"
#include "launch/doctor/checks.h"
#include "launch/wrap/installation.h"
#include "launch/wrap/run_name.h"
#include "trace/errors.h"
#include "trace/units.h"
#include "transport/client.h"
#include "transport/descriptor.h"

namespace dprof::launch {
namespace {

/// dprof's errors give the cause, a semicolon, and the remedy.
Check failed_check(const char* source, const InputError& error) {
  const std::string_view text = error.what();
  const std::size_t split = text.find("; ");
  return {source, false, std::string(text.substr(0, split)),
          split == std::string_view::npos ? "" : std::string(text.substr(split + 2))};
}

Check check_installation() {
  const std::filesystem::path folder = library_directory();
  for (const std::filesystem::path& file :
       {own_executable().replace_filename("dprof-wrap"), folder / "libdprof.so",
        folder / "libdprof_mpi.so", folder / "libdprof_osrt.so", folder / "signal-witness"}) {
    if (access(file.c_str(), R_OK) != 0) {
      return {"installation", false, fmt::format("{}: {}", file.string(), std::strerror(errno)),
              "install dprof again, keeping bin/ and lib/ side by side"};
    }
  }
  return {"installation", true, folder.parent_path().parent_path()};
}

Check check_shared_memory() {
  const std::string size = format_bytes(sizeof(ring::Shared));
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof(ring::Shared)) {
    return {
        "shared_memory", false,
        fmt::format("the limit on file size is below the {} of shared memory that a process needs",
                    size),
        "raise ulimit -f"};
  }
  if (!transport::Descriptor(memfd_create("dprof", MFD_CLOEXEC)).is_open()) {
    return {"shared_memory", false, fmt::format("memfd_create: {}", std::strerror(errno)),
            "allow that system call in the container's seccomp profile"};
  }
  return {"shared_memory", true,
          fmt::format("up to {} for each process, none of it in /dev/shm", size)};
}

Check check_run_folder(const std::string& pattern) {
  const std::filesystem::path folder = RunName(pattern, false).common_folder();
  std::error_code error;
  if (!std::filesystem::exists(folder, error)) {
    return {"run_folder", false, folder.string() + " does not exist",
            "create it, or choose another with -o"};
  }
  try {
    make_writable_folder(folder);
  } catch (const InputError& refusal) {
    return failed_check("run_folder", refusal);
  }
  const auto free = static_cast<std::int64_t>(std::filesystem::space(folder, error).available);
  return {"run_folder", true, fmt::format("{}, with {} free", folder.string(), format_bytes(free))};
}

}  // namespace

std::vector<Check> check_essentials(const std::string& output_pattern) {
  return {check_installation(), check_shared_memory(), check_run_folder(output_pattern)};
}

Check check_own_addresses() {
  const std::vector<std::string> addresses = transport::own_ip_addresses();
  if (addresses.empty() || addresses.front().starts_with("127.")) {
    return {
        "aggregator", false,
        "this host has only loopback, so other hosts cannot reach an aggregator here",
        "none is needed for a job on one host; otherwise join the hosts' chunks with dprof merge"};
  }
  return {
      "aggregator", true,
      fmt::format("other hosts would reach this one at {}; add --aggregator to test a dprof serve",
                  comma_separated(addresses))};
}

Check check_aggregator(const transport::Address& address, const std::string& key_file) {
  try {
    const Nanos round_trip = transport::ping_aggregator(address, transport::load_key(key_file));
    return {"aggregator", true,
            fmt::format("{} accepts the key, and answers in {}", address.text(),
                        format_duration(round_trip))};
  } catch (const InputError& error) {
    return failed_check("aggregator", error);
  }
}

}  // namespace dprof::launch
