#include "trace/storage/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "trace/chunk.h"

namespace dprof::storage {

File::File(const std::filesystem::path& path, int flags)
    : descriptor_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {}

File::File(const File& directory, const std::filesystem::path& name, int flags)
    : descriptor_(::openat(directory.descriptor_, name.c_str(), flags | O_CLOEXEC, 0666)) {}

File::~File() {
  if (is_open()) {
    ::close(descriptor_);
  }
}

std::uint64_t File::size() const {
  struct stat status {};
  return ::fstat(descriptor_, &status) == 0 ? status.st_size : 0;
}

void File::read(std::uint64_t offset, std::size_t bytes, std::string& into) const {
  into.resize(bytes);
  std::size_t done = 0;
  while (done < bytes) {
    const ssize_t got = ::pread(descriptor_, &into[done], bytes - done, offset + done);
    if (got > 0) {
      done += got;
    } else if (got == 0 || errno != EINTR) {
      break;
    }
  }
  into.resize(done);
}

int File::write(std::uint64_t offset, std::string_view bytes) const {
  std::size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t put = ::pwrite(descriptor_, &bytes[done], bytes.size() - done, offset + done);
    if (put > 0) {
      done += put;
    } else if (put == 0 || errno != EINTR) {
      const int error = put == 0 ? ENOSPC : errno;
      // If this fails too, the next write covers the fragment, or a reader skips it.
      [[maybe_unused]] const int ignored = ::ftruncate(descriptor_, offset);
      return error;
    }
  }
  return 0;
}

std::error_code replace_file(const std::filesystem::path& path, std::string_view bytes) {
  const auto draft = path.parent_path() / (".draft-" + std::to_string(new_process_id().value));
  const File file(draft, O_WRONLY | O_CREAT | O_EXCL);
  std::error_code error(file.is_open() ? file.write(0, bytes) : errno, std::generic_category());
  if (!error) {
    std::filesystem::rename(draft, path, error);
  }
  if (error) {
    std::error_code ignored;
    std::filesystem::remove(draft, ignored);
  }
  return error;
}

}  // namespace dprof::storage
