// Names the code addresses of another process, so that a run can be read on any machine.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace dprof::collector {

class AddressSpace;

/// Not thread-safe. The first address in a large library costs some 100 ms, later ones a look-up.
class Symboliser {
 public:
  explicit Symboliser(pid_t pid);
  ~Symboliser();

  /// Return addresses, innermost first, as the text of a StackSample. dprof's own innermost frames
  /// are left out. Once the process is gone, only the libraries seen until then are known.
  std::string describe(std::span<const std::uint64_t> return_addresses);

 private:
  std::unique_ptr<AddressSpace> space_;
};

}  // namespace dprof::collector
