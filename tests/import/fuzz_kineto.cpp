// Feeds any bytes through gzip and UTF-16 decoding, the JSON scanner, repair and linking.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "trace/errors.h"
#include "trace/import/kineto/kineto.h"
#include "trace/units.h"
#include "trace/window_reader.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace dprof;
  static const int descriptor = memfd_create("trace", 0);
  if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, data, size, 0) < 0) {
    std::abort();
  }
  const import::ImportedFile file{"/proc/self/fd/" + std::to_string(descriptor)};
  import::TextWindow window(file.path);
  RunBuilder builder;
  try {
    if (!import::kineto::read_trace(window, file, builder)) {
      return 0;
    }
  } catch (const InputError&) {
    return 0;
  }
  for (const Process& process : builder.finish("fuzz").processes) {
    const Batch events = read_events(process);
    for (const Kernel& kernel : events.kernels) {
      const std::string& name = events.strings[kernel.name];
      if (kernel.end < kernel.start || !events.strings.contains(kernel.name) ||
          valid_utf8(name) != name) {
        std::abort();
      }
    }
  }
  return 0;
}
