// The file beside a run directory by which wrappers and clients find the run's aggregator.
//
// The file can be stale, because it outlives a killed aggregator and launchers reuse job ids. It is
// trusted only once an aggregator has completed a handshake with the key in it.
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
