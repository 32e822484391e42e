// The file beside a run directory by which wrappers and clients find the run's aggregator.
//
// It outlives an aggregator that is killed, and launchers reuse job ids, so a file is only a lead:
// an aggregator that completes a handshake with its key proves it fresh.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "transport/address.h"
#include "transport/key.h"

namespace dprof::transport {

struct Rendezvous {
  std::filesystem::path run_directory;  ///< Absolute.
  std::vector<Address> addresses;       ///< All of one aggregator.
  Key key;
};

/// Publishes a rendezvous for as long as it lives, replacing earlier ones of the same run.
class RendezvousFile {
 public:
  /// Throws InputError.
  RendezvousFile(const std::filesystem::path& folder, std::string_view job_id,
                 const Rendezvous& rendezvous);
  RendezvousFile(const RendezvousFile&) = delete;
  RendezvousFile& operator=(const RendezvousFile&) = delete;
  ~RendezvousFile();

 private:
  std::filesystem::path path_;
};

/// This user's files in `folder` for a job id, newest first.
std::vector<Rendezvous> find_rendezvous(const std::filesystem::path& folder,
                                        std::string_view job_id);

/// The same, for the files beside a run directory that name it.
std::vector<Rendezvous> find_rendezvous(const std::filesystem::path& run_directory);

}  // namespace dprof::transport
