// Asks things of a running job, over the authenticated channel.
#pragma once

#include <filesystem>
#include <string>

#include "transport/address.h"
#include "transport/job.h"
#include "transport/key.h"

namespace dprof::transport {

struct JobLocator {
  /// A run directory, or the address of a `dprof serve` (with commas, of several).
  std::string target;
  std::filesystem::path key_file{};  ///< For an address; see `load_key`.
  std::string job{};                 ///< Which run, if an address serves several.
};

struct JobReply {
  std::string run_directory;  ///< On the aggregator's host.
  int wrappers = 0;           ///< How many are connected.
  std::string status;         ///< What the job's observer last supplied; "" before it has.
};

// These throw InputError if the job is not running, does not answer in time or has another key.
/// Of several aggregators, the first that has the job answers.
JobReply request_status(const JobLocator& locator);
JobReply request_capture(const JobLocator& locator, CaptureCommand command);

/// The time that a `dprof serve` takes to answer. Throws InputError, with the reason, if it does
/// not.
Nanos ping_aggregator(const Address& address, const Key& key);

}  // namespace dprof::transport
