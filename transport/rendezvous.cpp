#include "transport/rendezvous.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <sstream>

#include "transport/private_file.h"

namespace dprof::transport {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRendezvousPrefix = ".dprof-rendezvous-";

// Three lines: the key, the addresses, and the path, which comes last as it may hold anything.
std::string format_rendezvous(const Rendezvous& rendezvous) {
  std::string addresses;
  for (const Address& address : rendezvous.addresses) {
    addresses += (addresses.empty() ? "" : ",") + address.text();
  }
  return fmt::format("{}\n{}\n{}", rendezvous.key.text(), addresses,
                     rendezvous.run_directory.string());
}

std::optional<Rendezvous> read_rendezvous(const fs::path& file) {
  try {
    std::istringstream lines(read_private_file(file));
    std::string digits;
    std::string addresses;
    std::string directory;
    std::getline(lines, digits);
    std::getline(lines, addresses);
    std::getline(lines, directory, '\0');
    if (const auto key = Key::parse(digits); key && !directory.empty()) {
      return Rendezvous{directory, parse_addresses(addresses, file.string()), *key};
    }
    return std::nullopt;
  } catch (const std::runtime_error&) {
    return std::nullopt;  // Another user's, damaged, or just removed.
  }
}

struct FoundRendezvous {
  fs::path file;
  fs::file_time_type written;
  Rendezvous rendezvous;
};

std::vector<FoundRendezvous> scan_folder(const fs::path& folder, std::string_view job_id) {
  const std::string prefix = fmt::format("{}{}", kRendezvousPrefix, job_id);
  std::vector<FoundRendezvous> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    if (!entry->path().filename().string().starts_with(prefix)) {
      continue;
    }
    if (auto rendezvous = read_rendezvous(entry->path())) {
      std::error_code ignored;
      found.push_back({entry->path(), entry->last_write_time(ignored), std::move(*rendezvous)});
    }
  }
  std::sort(found.begin(), found.end(),
            [](const auto& a, const auto& b) { return a.written > b.written; });
  return found;
}

}  // namespace

RendezvousFile::RendezvousFile(const fs::path& folder, std::string_view job_id,
                               const Rendezvous& rendezvous)
    : path_(folder / fmt::format("{}{}-{}", kRendezvousPrefix, job_id, random_token())) {
  for (const FoundRendezvous& earlier : scan_folder(folder, "")) {
    if (earlier.rendezvous.run_directory == rendezvous.run_directory) {
      std::error_code ignored;
      fs::remove(earlier.file, ignored);
    }
  }
  create_private_file(path_, format_rendezvous(rendezvous));
}

RendezvousFile::~RendezvousFile() {
  std::error_code ignored;
  fs::remove(path_, ignored);
}

std::vector<Rendezvous> find_rendezvous(const fs::path& folder, std::string_view job_id) {
  std::vector<Rendezvous> leads;
  for (FoundRendezvous& found : scan_folder(folder, job_id)) {
    leads.push_back(std::move(found.rendezvous));
  }
  return leads;
}

std::vector<Rendezvous> find_rendezvous(const fs::path& run_directory) {
  std::error_code ignored;
  const fs::path directory = fs::canonical(run_directory, ignored);
  std::vector<Rendezvous> leads = find_rendezvous(directory.parent_path(), "");
  // By name alone, since hosts may mount the folder at different paths.
  std::erase_if(leads, [&](const Rendezvous& lead) {
    return lead.run_directory.filename() != directory.filename();
  });
  return leads;
}

}  // namespace dprof::transport
