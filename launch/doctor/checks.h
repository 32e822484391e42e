// What this machine lets dprof do. Each check tries the thing itself, as a job would.
#pragma once

#include <string>
#include <vector>

#include "collector/host/availability.h"
#include "transport/address.h"
#include "transport/key.h"

namespace dprof::launch {

using Check = collector::Availability;

/// The driver, CUPTI, NCCL and MPI. It loads them into this process.
std::vector<Check> check_libraries();

/// What no job can be recorded without: dprof's own files, shared memory and a place for the run.
std::vector<Check> check_essentials(const std::string& output_pattern);

/// The addresses at which an embedded aggregator would await other hosts.
Check check_own_addresses();
Check check_aggregator(const transport::Address& address, const std::string& key_file);

}  // namespace dprof::launch
