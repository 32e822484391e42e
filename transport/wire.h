// The messages between an aggregator and its peers. Each is one ZeroMQ frame; a chunk follows its
// `ChunkLabel` in a second frame, as the bytes that go to disk.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "transport/job.h"

namespace dprof::transport {

constexpr std::uint16_t kWireVersion = 1;

// The decoder refuses anything past these limits.
constexpr std::size_t kMaxTextBytes = 4096;
constexpr std::size_t kMaxSettings = 64;
constexpr std::size_t kMaxStatusBytes = std::size_t{8} << 20;

/// Each side speaks at least this often, so that silence means something.
constexpr Nanos kPulseInterval = 500 * kMillisecond;

/// A wrapper's first message on every connection.
struct Hello {
  Job job;
  std::int32_t wrapper = 0;
  std::string token;   ///< Random, and the same on all of one wrapper's connections.
  std::string clock;   ///< With the host. One wrapper probes for all that give the same text.
  std::string resume;  ///< The name of the run that it wrote to before, if any.
  bool is_shard = false;
  std::string first_shard;  ///< The address whose clock a later shard should probe.
};

struct Welcome {
  std::string run_directory;
};

/// Ends a wrapper's session, or declines a request.
struct Refusal {
  std::string reason;
};

struct ChunkLabel {
  std::uint64_t serial = 0;  ///< The sender's own number, which the receipt repeats.
};

struct Receipt {
  std::vector<std::uint64_t> stored;
  std::vector<std::uint64_t> refused;  ///< To be sent again later.
  std::string reason;                  ///< For the refused ones.
  bool run_is_removed = false;         ///< Then every chunk counts as stored, and none is kept.
};

/// The state of the job, repeated rather than sent as changes, so that none can be missed.
struct Pulse {
  Nanos now_ns = 0;
  std::uint64_t window_bytes = 0;  ///< How much may await a receipt; one chunk always may.
  std::uint32_t switches = 0;      ///< Counts starts and stops.
  std::uint32_t details = 0;       ///< Counts requests for a window of detail.
  bool capturing = false;          ///< Whether the last switch was a start.
  bool should_probe = false;
  bool job_ended = false;
};

/// From a wrapper. The aggregator repeats a goodbye, to show that it has arrived.
enum class Signal : std::uint8_t { kHeartbeat, kGoodbye, kWantDetail };

struct Notice {
  std::string line;
};

/// Comes back with the last two fields filled in.
struct Ping {
  Nanos sent_ns = 0;
  Nanos received_ns = 0;
  std::string clock;
};

struct Request {
  std::string run;  ///< The run directory's name; "" for the only job.
  std::optional<CaptureCommand> capture;
};

struct Answer {
  std::string run_directory;
  std::int32_t wrappers = 0;
  std::string status;
};

/// From a later shard to the first, while none of its ranks communicates: the facts and the last
/// events of some of its processes. Only with those of all shards can a hang be followed.
struct Standstill {
  std::string job_id;
  std::vector<std::string> chunks;
};

using Message = std::variant<ChunkLabel, Hello, Welcome, Refusal, Receipt, Pulse, Signal, Notice,
                             Ping, Request, Answer, Standstill>;

/// Cuts texts that are past the limit.
std::string encode_message(const Message& message);

/// Null if the bytes are damaged, past a limit or of another version. They need not be aligned.
std::optional<Message> decode_message(std::string_view bytes);

}  // namespace dprof::transport
