// A run's tracks on the aligned clock. The Perfetto export and the viewer both read this.
#pragma once

#include "report/timeline/tracks.h"

namespace dprof::report {

/// Thread-safe. `run` must outlive it.
class Timeline {
 public:
  using SliceVisitor = std::function<void(const Track&, const Slice&)>;

  /// `options` are those with which the overlay was written.
  Timeline(const Run& run, Overlay overlay, const analysis::Options& options);

  const Overlay& overlay() const { return overlay_; }
  /// The job, then the ranks in order, then their hosts.
  const std::vector<Group>& groups() const { return groups_; }

  /// Gives the sink everything of the group that touches `within`, in bounded memory. Returns how
  /// many events were in chunks that could not be read.
  std::size_t read(const Group& group, AlignedInterval within, TrackSink& sink) const;
  void for_each_slice(const Group& group, AlignedInterval within, const SliceVisitor& visit) const;
  /// About how many events `read` would go through, without reading any.
  std::size_t estimate_events(const Group& group, AlignedInterval within) const;

  /// For an `analysis::KernelClassifier`.
  const std::string& comm_pattern() const { return comm_pattern_; }

 private:
  Overlay overlay_;
  std::vector<Group> groups_;
  std::string comm_pattern_;
};

}  // namespace dprof::report
