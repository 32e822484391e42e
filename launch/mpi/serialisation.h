// Tells cereal how to carry the analysis's types between the processes of one build of dprof-mpi.
// This is not a file format. Members are named by structured bindings, so that one which is added
// to a struct and forgotten here does not compile.
#pragma once

#include <cereal/archives/binary.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/vector.hpp>

#include "analysis/reduce/rank_reader.h"

namespace dprof {

/// A plain struct goes as its bytes.
template <class Value>
concept Plain = std::is_aggregate_v<Value> && std::is_trivially_copyable_v<Value>;

template <class Archive, Plain Value>
void serialize(Archive& archive, Value& value) {
  archive(cereal::binary_data(&value, sizeof value));
}

namespace analysis {

using dprof::serialize;

template <class Archive>
void serialize(Archive& archive, Marker& value) {
  auto& [tier, stem] = value;
  archive(tier, stem);
}

template <class Archive>
void serialize(Archive& archive, RankSurvey& value) {
  auto& [marker, marked_until, cadence, repeats, events_per_iteration, events_per_block, devices,
         uses_nccl, uses_mpi, host_span, unreadable_events] = value;
  archive(marker, marked_until, cadence, repeats, events_per_iteration, events_per_block, devices,
          uses_nccl, uses_mpi, host_span, unreadable_events);
}

template <class Archive>
void serialize(Archive& archive, ReadRequest& value) {
  auto& [slices, surveys, wants_graphs, borrowed] = value;
  archive(slices, surveys, wants_graphs, borrowed);
}

template <class Archive>
void serialize(Archive& archive, OperatorUse& value) {
  auto& [key, origin, kernel, kernel_name, calls, typical_ns, is_overlapped, uses_tf32,
         fusable_share, chain] = value;
  archive(key, origin, kernel, kernel_name, calls, typical_ns, is_overlapped, uses_tf32,
          fusable_share, chain);
}

template <class Archive>
void serialize(Archive& archive, RowSummary& value) {
  auto& [device, hardware, from_mpi, totals, iterations, exposed_comm, hardware_name, operators] =
      value;
  archive(device, hardware, from_mpi, totals, iterations, exposed_comm, hardware_name, operators);
}

template <class Archive>
void serialize(Archive& archive, HostIteration& value) {
  auto& [interval, number, index, lenders_place, name, first_call, shortfall] = value;
  archive(interval, number, index, lenders_place, name, first_call, shortfall);
}

template <class Archive>
void serialize(Archive& archive, Activity& value) {
  auto& [interval, name] = value;
  archive(interval, name);
}

template <class Archive>
void serialize(Archive& archive, LastSeen& value) {
  auto& [heartbeat, ending, finished, open] = value;
  archive(heartbeat, ending, finished, open);
}

template <class Archive>
void serialize(Archive& archive, RankSummary& value) {
  auto& [rank, host, clock, complete, lost_events, gpu_not_collected, slice, extent, crossing,
         contradicts_survey, full_capture, any_capture, rows, iteration_source, cadence, iterations,
         lanes, spans, signatures, splits, calls, unmatched_communication, memory_readings,
         memory_texts, last_seen, quality] = value;
  archive(rank, host, clock, complete, lost_events, gpu_not_collected, slice, extent, crossing,
          contradicts_survey, full_capture, any_capture, rows, iteration_source, cadence,
          iterations, lanes, spans, signatures, splits, calls, unmatched_communication,
          memory_readings, memory_texts, last_seen, quality);
}

template <class Archive>
void serialize(Archive& archive, Label& value) {
  auto& [parent, name] = value;
  archive(parent, name);
}

template <class Archive>
void serialize(Archive& archive, RankGraph& value) {
  auto& [nodes, lanes, labels, spans, costs, shapes, kernel_times] = value;
  archive(nodes, lanes, labels, spans, costs, shapes, kernel_times);
}

template <class Archive>
void serialize(Archive& archive, ReducedRank& value) {
  auto& [summary, graph] = value;
  archive(summary, graph);
}

}  // namespace analysis
}  // namespace dprof
