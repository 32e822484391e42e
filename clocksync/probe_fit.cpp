#include "clocksync/probe_fit.h"

#include <algorithm>
#include <deque>

#include "clocksync/probe_link.h"

namespace dprof::clocksync {
namespace {

constexpr Nanos kChainToleranceNs = 100;

/// Anything past 18 years is damage, and below that no sum here overflows.
bool is_clock_reading(Nanos ns) {
  constexpr Nanos kLongest = Nanos{1} << 59;
  return -kLongest < ns && ns < kLongest;
}

bool is_sound_probe(const ClockProbe& probe) {
  return is_clock_reading(probe.start.ns) && is_clock_reading(probe.end.ns) &&
         is_clock_reading(probe.peer_received_ns) && is_clock_reading(probe.peer_replied_ns) &&
         probe.start <= probe.end && probe.peer_received_ns <= probe.peer_replied_ns;
}

OffsetSample sample_of(const ClockProbe& probe) {
  return {probe.start, probe.end, probe.start.ns - probe.peer_received_ns,
          probe.end.ns - probe.peer_replied_ns};
}

struct ProbeLink {
  std::string prober;
  std::string peer;
  LocalInterval span;
  OffsetBound offsets;
};

std::vector<ProbeLink> probe_links(const Run& run) {
  std::map<std::pair<std::string, std::string>, std::vector<OffsetSample>> samples_by_pair;
  for (const Process& process : run.processes) {
    std::map<StringId, std::vector<OffsetSample>> by_peer;
    for (const ClockProbe& probe : process.facts.probes) {
      if (is_sound_probe(probe)) {
        by_peer[probe.peer_clock].push_back(sample_of(probe));
      }
    }
    for (const auto& [id, samples] : by_peer) {
      if (const std::string& peer = process.facts.strings[id];
          !peer.empty() && peer != process.clock) {
        auto& all = samples_by_pair[{process.clock, peer}];
        all.insert(all.end(), samples.begin(), samples.end());
      }
    }
  }
  std::vector<ProbeLink> links;
  for (auto& [pair, samples] : samples_by_pair) {
    std::sort(samples.begin(), samples.end(), [](auto& a, auto& b) { return a.start < b.start; });
    links.push_back({pair.first,
                     pair.second,
                     {samples.front().start, samples.back().end},
                     OffsetBound(samples, estimate_offsets(samples))});
  }
  // Where two chains are equally long, the one that was probed for longer is found first.
  std::stable_sort(links.begin(), links.end(),
                   [](auto& a, auto& b) { return a.span.length() > b.span.length(); });
  return links;
}

/// One step along a link, in either direction.
struct Hop {
  const ProbeLink* link = nullptr;
  bool to_peer = false;

  const std::string& destination() const { return to_peer ? link->peer : link->prober; }
  Nanos carry(Nanos ns) const {
    const ClockFit& fit = link->offsets.fit();
    return to_peer ? fit.to_aligned({ns}).ns : fit.to_local(AlignedTime{ns}).ns;
  }
  LocalTime on_prober(Nanos ns) const { return {to_peer ? ns : carry(ns)}; }
  Nanos on_origin(LocalTime time) const {
    return to_peer ? time.ns : link->offsets.fit().to_aligned(time).ns;
  }
};

/// For each clock that can reach `reference`, its first hop on a shortest way there.
std::map<std::string, Hop> hops_towards(const std::vector<ProbeLink>& links,
                                        const std::string& reference) {
  std::multimap<std::string, Hop> by_destination;
  for (const ProbeLink& link : links) {
    by_destination.emplace(link.peer, Hop{&link, true});
    by_destination.emplace(link.prober, Hop{&link, false});
  }
  std::map<std::string, Hop> hops;
  for (std::deque<std::string> queue{reference}; !queue.empty(); queue.pop_front()) {
    const auto [first, last] = by_destination.equal_range(queue.front());
    for (auto entry = first; entry != last; ++entry) {
      const Hop& hop = entry->second;
      const std::string& origin = hop.to_peer ? hop.link->prober : hop.link->peer;
      if (origin != reference && hops.emplace(origin, hop).second) {
        queue.push_back(origin);
      }
    }
  }
  return hops;
}

/// `fit` followed by `hop`, over the span of `fit`'s knots.
ClockFit extend_by_hop(const ClockFit& fit, const Hop& hop) {
  const LocalInterval span{fit.knots().front().at, fit.knots().back().at};
  std::vector<LocalTime> times;
  for (const ClockFit::Knot& knot : fit.knots()) {
    times.push_back(knot.at);
  }
  for (const ClockFit::Knot& knot : hop.link->offsets.fit().knots()) {
    const LocalTime time = fit.to_local(AlignedTime{hop.on_origin(knot.at)});
    times.push_back(std::clamp(time, span.start, span.end));
  }
  std::sort(times.begin(), times.end());
  times.erase(std::unique(times.begin(), times.end()), times.end());

  std::vector<ClockFit::Knot> knots;
  knots.reserve(times.size());
  for (const LocalTime time : times) {
    knots.push_back({time, time.ns - hop.carry(fit.to_aligned(time).ns)});
  }
  const Nanos before = fit.bound_ns().value_or(0);
  const Nanos added =
      hop.link->offsets.within({hop.on_prober(fit.to_aligned(span.start).ns - before),
                                hop.on_prober(fit.to_aligned(span.end).ns + before)});
  // The last terms cover the two clocks' different rates, simplifying, and rounding.
  const Nanos bound = before + added + (before + added) / 100 + 2 * kChainToleranceNs;
  return {Method::kProbes, simplify_knots(knots, kChainToleranceNs), bound};
}

/// The times on each clock that the run has something to say about.
std::map<std::string, LocalInterval> spans_by_clock(const Run& run) {
  std::map<std::string, LocalInterval> spans;
  for (const Process& process : run.processes) {
    const auto include = [&](LocalInterval interval) {
      if (is_clock_reading(interval.start.ns) && is_clock_reading(interval.end.ns)) {
        LocalInterval& span = spans.try_emplace(process.clock, interval).first->second;
        span = {std::min({span.start, interval.start, interval.end}),
                std::max({span.end, interval.start, interval.end})};
      }
    };
    if (const auto extent = process.extent()) {
      include(*extent);
    }
    for (const ClockProbe& probe : process.facts.probes) {
      include({probe.start, probe.end});
    }
  }
  return spans;
}

}  // namespace

std::map<std::string, ClockFit> fit_from_probes(const Run& run, const std::string& reference) {
  const std::vector<ProbeLink> links = probe_links(run);
  const std::map<std::string, Hop> hops = hops_towards(links, reference);
  std::map<std::string, ClockFit> fits;
  for (const auto& [clock, span] : spans_by_clock(run)) {
    if (!hops.contains(clock)) {
      continue;
    }
    ClockFit fit(Method::kProbes, {{span.start, 0}, {span.end, 0}}, 0);
    for (std::string at = clock; at != reference; at = hops.at(at).destination()) {
      fit = extend_by_hop(fit, hops.at(at));
    }
    fits[clock] = std::move(fit);
  }
  return fits;
}

std::map<std::string, Nanos> median_round_trips(const Run& run) {
  std::map<std::string, std::vector<Nanos>> by_host;
  for (const Process& process : run.processes) {
    for (const ClockProbe& probe : process.facts.probes) {
      if (is_sound_probe(probe)) {
        const OffsetSample sample = sample_of(probe);
        by_host[process.host].push_back(std::max<Nanos>(0, sample.high_ns - sample.low_ns));
      }
    }
  }
  std::map<std::string, Nanos> medians;
  for (auto& [host, trips] : by_host) {
    const auto middle = trips.begin() + std::ssize(trips) / 2;
    std::nth_element(trips.begin(), middle, trips.end());
    medians[host] = *middle;
  }
  return medians;
}

}  // namespace dprof::clocksync
