// Lists a batch's tables, for code that treats them all alike.
#pragma once

#include "trace/batch.h"

namespace dprof {

/// Calls `visit(table, &Batch::member)` for each table of events.
template <class Visitor>
void for_each_event_table(Visitor&& visit) {
  visit(Table::kKernels, &Batch::kernels);
  visit(Table::kMemoryOps, &Batch::memory_ops);
  visit(Table::kCudaCalls, &Batch::cuda_calls);
  visit(Table::kSyncs, &Batch::syncs);
  visit(Table::kRanges, &Batch::ranges);
  visit(Table::kOpenRanges, &Batch::open_ranges);
  visit(Table::kOperations, &Batch::operations);
  visit(Table::kMpiCalls, &Batch::mpi_calls);
  visit(Table::kCompletions, &Batch::completions);
  visit(Table::kNetworkTransfers, &Batch::network_transfers);
  visit(Table::kCounters, &Batch::counters);
  visit(Table::kStackSamples, &Batch::stack_samples);
  visit(Table::kThreadStates, &Batch::thread_states);
  visit(Table::kHeartbeats, &Batch::heartbeats);
  visit(Table::kFlightRecords, &Batch::flight_records);
  visit(Table::kPythonSamples, &Batch::python_samples);
  visit(Table::kModelInputs, &Batch::model_inputs);
  visit(Table::kMemoryReadings, &Batch::memory_readings);
  visit(Table::kGpuSamples, &Batch::gpu_samples);
}

/// The same for the facts and the probes.
template <class Visitor>
void for_each_fact_table(Visitor&& visit) {
  visit(Table::kIdentities, &Batch::identities);
  visit(Table::kEndings, &Batch::endings);
  visit(Table::kDevices, &Batch::devices);
  visit(Table::kThreadNames, &Batch::thread_names);
  visit(Table::kCommunicators, &Batch::communicators);
  visit(Table::kMembers, &Batch::members);
  visit(Table::kPorts, &Batch::ports);
  visit(Table::kSources, &Batch::sources);
  visit(Table::kQuality, &Batch::quality);
  visit(Table::kCaptureChanges, &Batch::capture_changes);
  visit(Table::kSummaries, &Batch::summaries);
  visit(Table::kWorkers, &Batch::workers);
  visit(Table::kProbes, &Batch::probes);
}

template <class Visitor>
void for_each_table(Visitor&& visit) {
  for_each_event_table(visit);
  for_each_fact_table(visit);
}

}  // namespace dprof
