// The tracks of one reading of a group, made as they are first needed, and the readers that fill
// them. Only `Timeline` uses this.
#pragma once

#include <map>

#include "report/timeline/timeline.h"

namespace dprof::report {

class TrackSet {
 public:
  explicit TrackSet(TrackSink& sink) : sink_(sink) {}

  const Track& get(const std::string& name, Section section, TrackShape shape,
                   std::string unit = {}) {
    const Track track{tracks_.size(), name, section, shape, std::move(unit)};
    return tracks_.try_emplace(name, track).first->second;
  }

  TrackSink& sink() { return sink_; }

 private:
  TrackSink& sink_;
  std::map<std::string, Track> tracks_;
};

/// A process's samples of Python. `read_process_tracks` counts the chunks that it cannot read.
void read_python_track(const Timeline& timeline, const Process& process, AlignedInterval within,
                       TrackSet& tracks);

// These return how many events could not be read.

/// A process's streams, threads and network transfers.
std::size_t read_process_tracks(const Timeline& timeline, const Group& group,
                                const Process& process, AlignedInterval within, TrackSet& tracks);
/// A process's hardware counters, as rates, and gauges.
std::size_t read_counter_tracks(const Timeline& timeline, const Process& process,
                                AlignedInterval within, TrackSet& tracks);

}  // namespace dprof::report
