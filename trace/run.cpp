#include "trace/run.h"

#include <algorithm>

namespace dprof {

std::size_t Process::event_count() const {
  std::size_t count = 0;
  for (const auto& block : blocks) {
    count += block->events();
  }
  return count;
}

std::optional<LocalInterval> Process::extent() const {
  if (blocks.empty()) {
    return std::nullopt;
  }
  LocalInterval all{LocalTime::max(), LocalTime::min()};
  for (const auto& block : blocks) {
    all.start = std::min(all.start, block->first());
    all.end = std::max(all.end, block->last());
  }
  return all;
}

std::size_t Run::event_count() const {
  std::size_t count = 0;
  for (const Process& process : processes) {
    count += process.event_count();
  }
  return count;
}

std::vector<Rank> Run::ranks() const {
  std::vector<Rank> present;
  for (const Process& process : processes) {
    if (process.rank && (present.empty() || present.back() != *process.rank)) {
      present.push_back(*process.rank);
    }
  }
  return present;
}

std::vector<const Process*> Run::processes_of(Rank rank) const {
  auto process = std::partition_point(processes.begin(), processes.end(),
                                      [&](const Process& p) { return p.rank && *p.rank < rank; });
  std::vector<const Process*> found;
  for (; process != processes.end() && process->rank == rank; ++process) {
    found.push_back(&*process);
  }
  return found;
}

}  // namespace dprof
