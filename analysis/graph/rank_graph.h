// One rank's part of the dependency graph, and the reduction of its events to it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "analysis/graph/step.h"
#include "analysis/reduce/reduce_rank.h"

namespace dprof::analysis::graph {

/// A stream, or with an unknown device the host of one process, whose threads count as one.
struct StepLane {
  DeviceIndex device = kUnknown;
  StreamId stream = 0;
};

/// A kernel or call, or a range within the range `parent`. Label 0 is the empty name.
struct Label {
  std::uint32_t parent = 0;
  std::string name;

  template <class Archive>
  void serialise(Archive& archive) {
    archive(parent, name);
  }
};

/// Where an Exchange lies in the graph.
struct ExchangeSteps {
  StepId arrival = kNoStep;   ///< Ends as the exchange starts.
  StepId transfer = kNoStep;  ///< Ends as the exchange ends.
};

/// Every step's inputs come before it. Transfers do not yet know their peers.
struct RankGraph {
  std::vector<Step> steps;
  std::vector<StepLane> lanes;
  std::vector<Label> labels{Label{}};
  std::vector<ExchangeSteps> exchanges;  ///< Parallel to RankSummary::exchanges.
  std::vector<Cost> costs;

  template <class Archive>
  void serialise(Archive& archive) {
    archive(steps, lanes, labels, exchanges, costs);
  }
};

class RankReducer : public WindowObserver {
 public:
  RankReducer();
  ~RankReducer() override;

  void begin_process(const Process& process) override;
  void add(const ReducedWindow& window) override;
  RankGraph finish(const RankSummary& summary);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dprof::analysis::graph
