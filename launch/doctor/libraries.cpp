#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <optional>

#include "collector/host/shared_library.h"
#include "collector/stream/nccl_plugin_choice.h"
#include "launch/doctor/checks.h"

#ifdef DPROF_HAVE_CUDA
#include "collector/inject/cupti/library.h"
#endif

namespace dprof::launch {
namespace {

using collector::SharedLibrary;
using collector::VendorFunction;

constexpr int kOldestDriver = 12000;

/// Null unless the user has given the variable to another tool.
std::optional<Check> check_hook(const char* source, const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr || *value == '\0' || std::string_view(value).ends_with("libdprof.so")) {
    return std::nullopt;
  }
  return Check{source, false, fmt::format("{} is set to another tool, {}", variable, value),
               "unset it, and run one profiler at a time"};
}

Check check_driver() {
  const SharedLibrary driver{"libcuda.so.1"};
  if (!driver) {
    return {"driver", false, "libcuda.so.1 was not found, so only MPI and NVTX can be traced",
            "on a GPU host, install NVIDIA's driver or start the container with --gpus all"};
  }
  int version = 0;
  int devices = 0;
  driver.call(VendorFunction<int*>{"cuDriverGetVersion"}, &version);
  const std::string name =
      fmt::format("the driver for CUDA {}.{}", version / 1000, version % 1000 / 10);
  if (const int error = driver.call(VendorFunction<unsigned>{"cuInit"}, 0U); error != 0) {
    return {"driver", false, fmt::format("{} does not start (CUDA error {})", name, error),
            "check nvidia-smi and CUDA_VISIBLE_DEVICES; on a login node, try a compute node"};
  }
  if (version < kOldestDriver) {
    return {"driver", false, name + " is too old", "update to a driver for CUDA 12 or later"};
  }
  driver.call(VendorFunction<int*>{"cuDeviceGetCount"}, &devices);
  return {"driver", true, fmt::format("{}, with {} GPU{}", name, devices, devices == 1 ? "" : "s")};
}

#ifdef DPROF_HAVE_CUDA
/// "" unless it has been opened.
std::string cupti_path() {
  Dl_info file{};
  return dladdr(reinterpret_cast<void*>(inject::cupti::library.subscribe), &file) != 0
             ? file.dli_fname
             : "";
}

Check check_cupti(bool has_driver) {
  namespace cupti = inject::cupti;
  if (const std::string problem = cupti::open_library(); !problem.empty()) {
    return {"cupti", false, problem.substr(0, problem.find(';')),
            "install the CUDA toolkit's CUPTI, or set DPROF_CUPTI to its path; a PyTorch job "
            "brings its own"};
  }
  const std::string path = cupti_path();
  if (!has_driver) {
    return {"cupti", true, fmt::format("{} (not tried, since there is no driver)", path)};
  }
  CUpti_SubscriberHandle subscriber = nullptr;
  const CUptiResult result = cupti::library.subscribe(
      &subscriber, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr);
  if (result != CUPTI_SUCCESS) {
    return {"cupti", false, fmt::format("{} answers {}", path, cupti::describe(result)),
            "set DPROF_CUPTI to a CUPTI that is no newer than the driver"};
  }
  cupti::library.unsubscribe(subscriber);
  return {"cupti", true, path};
}
#else
std::string cupti_path() {
  return "";
}

Check check_cupti(bool /*has_driver*/) {
  return {"cupti", false, "this dprof was built without CUDA",
          "build it again where the CUDA toolkit's headers are installed"};
}
#endif

Check check_nccl() {
  if (const std::optional<std::string> other = collector::site_nccl_plugin()) {
    return {"nccl", false, *other, collector::kSiteNcclPluginRemedy};
  }
  const SharedLibrary nccl{"libnccl.so.2"};
  int version = 0;
  if (!nccl || nccl.call(VendorFunction<int*>{"ncclGetVersion"}, &version) != 0) {
    return {"nccl", false, "libnccl.so.2 is not on the library path",
            "none is needed if the job brings NCCL 2.24 or later, as PyTorch does; to check that "
            "copy, put its folder in LD_LIBRARY_PATH"};
  }
  // The first release that offers each version of the profiler plugin's interface, from 2 on.
  constexpr std::array kFirstReleases{22400, 22600, 22700, 22800, 22900};
  int interface = 1;
  for (const int release : kFirstReleases) {
    interface += version >= release ? 1 : 0;
  }
  const std::string name =
      fmt::format("NCCL {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  if (interface == 1) {
    return {"nccl", false, name + " has no profiler interface, so its kernels are matched by order",
            "update to NCCL 2.24 or later for communicators and sizes"};
  }
  return {"nccl", true, fmt::format("{}, with profiler plugin interface v{}", name, interface)};
}

Check check_mpi() {
  // Open MPI's, and that of MPICH and its relatives.
  const SharedLibrary mpi{"libmpi.so.40", "libmpi.so.12", "libmpich.so.12"};
  // MPICH allows the longest text, of this many bytes.
  std::array<char, 8192> text{};
  int length = 0;
  if (!mpi ||
      mpi.call(VendorFunction<char*, int*>{"MPI_Get_library_version"}, text.data(), &length) != 0) {
    return {"mpi", false, "neither Open MPI nor an MPICH-compatible library is on the library path",
            "none is needed if the job uses no MPI or brings its own; otherwise load its module"};
  }
  const std::string_view version = text.data();
  std::string name;
  for (const char c : version.substr(0, version.find_first_of(",\n"))) {
    if (std::isspace(static_cast<unsigned char>(c)) == 0 || !name.ends_with(' ')) {
      name += c == '\t' ? ' ' : c;
    }
  }
  return {"mpi", true, name};
}

}  // namespace

std::vector<Check> check_libraries() {
  // Starting the driver would load that other tool into this process.
  const std::optional<Check> rival = check_hook("cupti", "CUDA_INJECTION64_PATH");
  unsetenv("CUDA_INJECTION64_PATH");
  const Check driver = check_driver();
  return {
      driver,
      rival ? *rival : check_cupti(driver.available),
      check_hook("nccl", collector::kNcclPluginVariable).value_or(check_nccl()),
      check_hook("nvtx", "NVTX_INJECTION64_PATH").value_or(Check{"nvtx", true, "needs no library"}),
      check_mpi(),
      collector::check_gpu_counters(cupti_path())};
}

}  // namespace dprof::launch
