#include "collector/host/symboliser.h"

#include "collector/host/address_space.h"

namespace dprof::collector {

Symboliser::Symboliser(pid_t pid) : space_(std::make_unique<AddressSpace>(pid)) {}

Symboliser::~Symboliser() = default;

std::string Symboliser::describe(std::span<const std::uint64_t> return_addresses) {
  std::vector<std::uint64_t> calls;
  for (const std::uint64_t address : return_addresses) {
    if (!calls.empty() || !space_->is_profiler(address - 1)) {
      calls.push_back(address - 1);
    }
  }
  return space_->describe(calls);
}

}  // namespace dprof::collector
