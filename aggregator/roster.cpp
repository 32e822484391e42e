#include "aggregator/roster.h"

#include <algorithm>

namespace dprof::aggregator {
namespace {

// A dead wrapper's connection may stay open: its host is down, or a child holds the descriptor.
constexpr Nanos kSilenceIsAbsence = 6 * transport::kPulseInterval;
// A wrapper that closed its connection on purpose is back within this.
constexpr Nanos kReconnectGrace = kSecond;
// How long a job with nobody connected waits for wrappers that have not come yet.
constexpr Nanos kLateWrapperGrace = 5 * kSecond;
// How long it waits for silent ones, which may be suspended or cut off. Should they wake later,
// their chunks go to their spools, or to this run again if the aggregator still serves.
constexpr Nanos kSilentWrapperGrace = 60 * kSecond;

}  // namespace

bool Seat::is_live(Nanos now) const {
  return !peer.empty() && !said_goodbye && now - last_heard < kSilenceIsAbsence;
}

bool Roster::has_room_for(const transport::Hello& hello) const {
  const auto taken = seats_.find(hello.wrapper);
  return taken == seats_.end() || taken->second.token == hello.token;
}

Seat& Roster::seat(const transport::Hello& hello, const transport::PeerId& peer, Nanos now) {
  Seat& seat = seats_[hello.wrapper];
  seat.token = hello.token;
  seat.clock = hello.clock;
  seat.peer = peer;
  seat.last_heard = now;
  return seat;
}

std::vector<std::int32_t> Roster::elect_probers(Nanos now) {
  std::erase_if(probers_, [&](const auto& entry) { return !seats_[entry.second].is_live(now); });
  std::vector<std::int32_t> chosen;
  for (const auto& [place, seat] : seats_) {
    if (seat.is_live(now) && probers_.try_emplace(seat.clock, place).second) {
      chosen.push_back(place);
    }
  }
  return chosen;
}

bool Roster::is_prober(std::int32_t place) const {
  // While a clock has no live wrapper, whoever probed it may as well go on.
  const auto prober = probers_.find(seats_.at(place).clock);
  return prober == probers_.end() || prober->second == place;
}

int Roster::live_wrappers(Nanos now) const {
  return static_cast<int>(std::count_if(
      seats_.begin(), seats_.end(), [&](const auto& entry) { return entry.second.is_live(now); }));
}

std::vector<ProcessId> Roster::live_processes(Nanos now) const {
  std::vector<ProcessId> processes;
  for (const auto& [place, seat] : seats_) {
    if (seat.is_live(now)) {
      processes.insert(processes.end(), seat.processes.begin(), seat.processes.end());
    }
  }
  std::sort(processes.begin(), processes.end());
  return processes;
}

bool Roster::has_ended(Nanos now) const {
  return std::ssize(seats_) >= std::max(expected_, 1) &&
         std::all_of(seats_.begin(), seats_.end(), [&](const auto& entry) {
           const Seat& seat = entry.second;
           return seat.said_goodbye ||
                  (seat.peer.empty() && now - seat.last_heard > kReconnectGrace);
         });
}

bool Roster::is_deserted(Nanos now) const {
  Nanos latest = created_;
  for (const auto& [place, seat] : seats_) {
    if (!seat.peer.empty() && now - seat.last_heard < kSilentWrapperGrace) {
      return false;
    }
    latest = std::max(latest, seat.last_heard);
  }
  return is_complete(now) || now - latest > kLateWrapperGrace;
}

}  // namespace dprof::aggregator
