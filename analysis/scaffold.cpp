// SCAFFOLD: stands in for the parts of the analysis that have no implementation yet.
#include "analysis/fabric/fabric.h"
#include "analysis/graph/diagnose.h"
#include "clocksync/probe_fit.h"

#ifndef HAVE_PROBES
namespace dprof::clocksync {
std::map<std::string, ClockFit> fit_from_probes(const Run&, const std::string&) {
  return {};
}
std::map<std::string, Nanos> median_round_trips(const Run&) {
  return {};
}
}  // namespace dprof::clocksync
#endif
namespace dprof::analysis {
#ifndef HAVE_FABRIC
FabricSummary summarise_fabric(const Run&, const clocksync::ClockModel&, AlignedInterval) {
  return {};
}
#endif
namespace graph {
#ifndef HAVE_REDUCER
struct RankReducer::State {};
RankReducer::RankReducer() = default;
RankReducer::~RankReducer() = default;
void RankReducer::begin_process(const Process&) {}
void RankReducer::add(const ReducedWindow&) {}
RankGraph RankReducer::finish(const RankSummary&) {
  return {};
}
#endif
#ifndef HAVE_DIAGNOSE
void diagnose(const Job&, std::vector<RankGraph>, const Run&, const Options&, Result&) {}
#endif
}  // namespace graph
}  // namespace dprof::analysis
