#include "transport/job.h"

#include <cctype>

#include "transport/key.h"

namespace dprof::transport {

std::string make_job_id(std::string_view launch) {
  return Key{}.derive(launch).text().substr(0, kTokenDigits);
}

std::string safe_file_name(std::string_view name) {
  constexpr std::size_t kMostCharacters = 128;
  std::string safe;
  for (const char character : name.substr(0, kMostCharacters)) {
    const bool is_plain = std::isalnum(static_cast<unsigned char>(character)) != 0 ||
                          (!safe.empty() && (character == '.' || character == '-'));
    safe += is_plain ? character : '_';
  }
  return safe.empty() ? "job" : safe;
}

}  // namespace dprof::transport
