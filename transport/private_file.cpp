#include "transport/private_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "trace/errors.h"
#include "transport/descriptor.h"

namespace dprof::transport {

void create_private_file(const std::filesystem::path& path, std::string_view text) {
  std::string draft = (path.parent_path() / ".dprof-draft-XXXXXX").string();
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  // Closing flushes the text, which other hosts of an NFS mount would not see before.
  const bool written = file.is_open() &&
                       write(file.get(), text.data(), text.size()) == std::ssize(text) &&
                       close(dup(file.get())) == 0;
  // Unlike a rename, a link replaces nothing; but some file systems have none.
  const bool created = written && (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST ||
                                   rename(draft.c_str(), path.c_str()) == 0);
  const int error = errno;
  if (file.is_open()) {
    unlink(draft.c_str());
  }
  if (!created) {
    throw InputError(fmt::format("cannot write {}: {}", path.string(), std::strerror(error)));
  }
}

std::string read_private_file(const std::filesystem::path& path) {
  constexpr std::size_t kMostBytes = 64 << 10;
  // Without O_NONBLOCK, a pipe of that name would hang the reader.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  std::string text(kMostBytes, '\0');
  const ssize_t size = file.is_open() && fstat(file.get(), &status) == 0
                           ? read(file.get(), text.data(), text.size())
                           : -1;
  if (size < 0) {
    throw InputError(fmt::format("cannot read {}: {}", path.string(), std::strerror(errno)));
  }
  if (status.st_uid != geteuid()) {
    throw InputError(fmt::format("{} is another user's; use a copy of your own", path.string()));
  }
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    throw InputError(fmt::format("{0} is open to other users; run chmod 600 {0}", path.string()));
  }
  text.resize(static_cast<std::size_t>(size));
  return text;
}

}  // namespace dprof::transport
