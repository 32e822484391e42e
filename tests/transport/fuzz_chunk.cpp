// The chunk decoder, on the bytes as they are, and as a payload under sound checksums and zstd
// framing, which a fuzzer would never guess its way through.
#include <zstd.h>

#include <cstdlib>

#include "trace/storage/chunk_header.h"

namespace {

void decode_or_leave_untouched(std::string_view chunk) {
  dprof::Batch batch;
  if (!dprof::decode_chunk(chunk, batch) && !batch.empty()) {
    std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  decode_or_leave_untouched(bytes);
  decode_or_leave_untouched(dprof::storage::seal_chunk({}, bytes));

  std::string compressed(ZSTD_compressBound(size), '\0');
  compressed.resize(ZSTD_compress(compressed.data(), compressed.size(), data, size, -1));
  decode_or_leave_untouched(dprof::storage::seal_chunk({}, compressed));
  return 0;
}
