// Any bytes either fail to decode, or give a message that survives encoding and decoding again.
#include <cstdlib>

#include "transport/wire.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using dprof::transport::decode_message;
  using dprof::transport::encode_message;
  if (const auto message = decode_message({reinterpret_cast<const char*>(data), size})) {
    const std::string bytes = encode_message(*message);
    const auto again = decode_message(bytes);
    if (!again || encode_message(*again) != bytes) {
      std::abort();
    }
  }
  return 0;
}
