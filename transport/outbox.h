// The chunks that an aggregator has not yet written: in memory while they are young, then in the
// spool. It decides what to send, and accounts for every event. It does no networking.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "transport/sender.h"
#include "transport/spool.h"
#include "transport/wire.h"

namespace dprof::transport {

struct Parcel {
  std::uint64_t serial = 0;
  std::shared_ptr<const std::string> chunk;
};

class Outbox {
 public:
  explicit Outbox(const SenderOptions& options);

  Spool& spool() { return spool_; }
  void add(std::string chunk, LocalTime now);

  /// What may be sent now, with `window_bytes` awaiting a receipt, or half of it and one chunk.
  std::vector<Parcel> take_sendable(std::uint64_t window_bytes, LocalTime now);
  void accept(const Receipt& receipt, LocalTime now);
  /// The connection is gone, so whatever awaits a receipt must be sent again.
  void recall();

  /// Spools what has waited too long, and holds memory to its limit.
  void tend(bool connected, LocalTime now);
  /// Whether everything is stored, or all that is left is being refused.
  bool is_settled(LocalTime now) const;

  /// Spools what it can and drops the rest. Sets `problem` only to the cause, if it knows one.
  Delivery close();

 private:
  struct Held {
    ChunkHeader header;
    std::shared_ptr<const std::string> chunk;
    LocalTime added;
    bool is_replay = false;  ///< It is in the spool's oldest part too.
  };
  using HeldMap = std::map<std::uint64_t, Held>;

  void hold(std::string chunk, LocalTime now, bool is_replay);
  HeldMap::iterator release(HeldMap::iterator held);
  void replay_next_part(LocalTime now);
  void finish_replay();
  void drop_oldest(bool facts_too);
  bool is_paused(const Held& held, LocalTime now) const;

  Spool spool_;
  std::size_t memory_limit_bytes_;
  HeldMap held_;
  std::size_t held_bytes_ = 0;
  std::uint64_t next_serial_ = 0;
  std::map<std::uint64_t, std::size_t> in_flight_;  ///< Sizes by serial.
  std::uint64_t in_flight_bytes_ = 0;
  std::size_t replaying_chunks_ = 0;
  std::uint64_t replaying_events_ = 0;
  LocalTime last_receipt_;
  LocalTime refused_until_;
  LocalTime facts_refused_until_;  ///< An aggregator keeps room for facts after its disk is full.
  LocalTime spool_rests_until_;
  std::string refusal_;
  Delivery delivery_;
};

}  // namespace dprof::transport
