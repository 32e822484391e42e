// Tracks which of a job's wrappers have connected and which still are, to tell when the job is
// over.
//
// Times are the aggregator's own uptime, which does not advance while it is paused.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "transport/socket.h"

namespace dprof::aggregator {

struct Enrolment {
  std::string token;
  std::string clock;
  transport::PeerId peer;  ///< Empty while it has no connection.
  Nanos last_heard = 0;    ///< Or when its connection closed.
  bool said_goodbye = false;
  std::set<ProcessId> processes;

  bool is_live(Nanos now) const;
};

class Roster {
 public:
  /// `expected` may be kUnknown.
  Roster(std::int32_t expected, Nanos now) : expected_(expected), created_(now) {}

  /// False if another wrapper holds its place, which means that it belongs to another job.
  bool has_room_for(const transport::Hello& hello) const;
  Enrolment& enrol(const transport::Hello& hello, const transport::PeerId& peer, Nanos now);
  std::map<std::int32_t, Enrolment>& enrolments() { return enrolments_; }

  /// Keeps one live wrapper probing each clock. Returns the places of those newly chosen.
  std::vector<std::int32_t> elect_probers(Nanos now);
  /// Chooses it if its clock has no prober.
  void offer_as_prober(std::int32_t place) {
    probers_.try_emplace(enrolments_.at(place).clock, place);
  }
  bool is_prober(std::int32_t place) const;

  int live_wrappers(Nanos now) const;
  std::vector<ProcessId> live_processes(Nanos now) const;

  /// Every wrapper has come, and has said goodbye or died.
  bool has_ended(Nanos now) const;
  /// It has ended, and no wrapper can still come.
  bool is_complete(Nanos now) const { return expected_ > 0 && has_ended(now); }
  /// Nobody is left to serve.
  bool is_deserted(Nanos now) const;

 private:
  std::int32_t expected_;
  Nanos created_;
  std::map<std::int32_t, Enrolment> enrolments_;
  std::map<std::string, std::int32_t> probers_;  ///< By clock.
};

}  // namespace dprof::aggregator
