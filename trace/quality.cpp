#include "trace/quality.h"

namespace dprof {
namespace {

constexpr QualityCounter kCounters[] = {
    // The run directory
    {kLostEvents, "events were lost", "figures near the gaps may be too low", true},
    {kEvictedEvents, "old events were evicted to keep the run under --max-size",
     "their iterations keep their figures and findings", true},
    {"damaged_bytes", "bytes of the run are damaged or cut off", "copy the run again", true},
    {"unreadable_segments", "segment files could not be read", "check their permissions", true},
    {"rejected_messages", "messages from a wrapper were damaged, and the aggregator discarded them",
     "check that all hosts run one version of dprof", true},

    // Collecting inside a process
    {"untimed_gpu_records",
     "kernels or copies had no times, or ended before they began, and were left out", "", true},
    {"mistimed_gpu_records", "kernels or copies had times far outside the run and were left out",
     "", true},
    {"gpu_losses_unknown", "processes' CUPTI could not say how much it dropped", "", true},
    {"peer_copies_untraced",
     "processes used several GPUs and CUDA graphs, so copies between their GPUs may be missing: "
     "CUPTI can crash a graph while it records those",
     "", true},
    {"cupti_not_shared",
     "processes could not share CUPTI, so a profiler of their own gets no GPU records",
     "leave cuda out of --trace to let it have them", true},
    {"xla_ranges_withdrawn",
     "runs of JAX's profiler took XLA's ranges, which are missing here for that long", "", true},
    {"graphs_traced_whole",
     "processes recorded CUDA graphs whole, so communication in them counts as compute",
     "record with --cuda-graph-trace node", true},
    {"nccl_operations_unidentified",
     "replayed operations were not identified, and are matched by order", "use NCCL 2.28 or later",
     true},
    {"nccl_captures_untraced",
     "NCCL kernels were captured while CUDA was not traced, so their replays are missing",
     "add cuda to --trace", true},
    {"nccl_graphs_updated",
     "graphs that hold NCCL work were updated in place, so their sizes may be stale", "", true},
    {"nccl_broadcasts_unplanned",
     "broadcasts came without their algorithm, kernel or network transfers",
     "NCCL_ALLGATHERV_ENABLE=0 restores them", false},
    {"nccl_hashes_repeated",
     "communicators had the hash of an earlier one, and are told apart by their size and order",
     "unset NCCL_COMM_ID", false},
    {"nccl_kernels_inferred",
     "kernels that NCCL did not announce were tied to their calls by the order of launches", "",
     false},
    {"nccl_transfers_unended",
     "network transfers never ended, as NCCL reports those of CollNet, and are left out",
     "if the job did not hang, NCCL_COLLNET_ENABLE=0 shows its traffic", true},
    {"nccl_foreign_transfers",
     "network transfers were done for another process (PXN) and are left out", "", false},
    {"nccl_communicators_untraced",
     "communicators were beyond the 8,192 that can be traced at once", "", true},
    {"nvtx_ranges_never_ended", "started NVTX ranges were given up because over 65,536 were open",
     "", false},
    {"captures_begun_late",
     "captures lack their beginning, because their range was known only when it ended",
     "mark it with an NVTX range, or ask for one iteration more at the start", true},
    {"ring_damage", "blocks of records were overwritten by the application",
     "check it for stray writes", true},
    {"mpi_ambiguous_receives",
     "MPI receives may be paired with the wrong send: wildcards completed out of order, or threads "
     "used one peer and tag at once",
     "", true},
    {"mpi_guessed_communicators",
     "MPI communicators were made unseen, and are told apart by their members and order of first "
     "use",
     "", false},
    {"mpi_intercommunicators",
     "MPI intercommunicators have their calls timed, but not matched across ranks", "", true},
    {"mpi_request_overflows",
     "processes had more MPI requests in flight than dprof follows, so some never complete in the "
     "run",
     "", true},

    // Importing
    {"untimed_events", "events had missing, reversed or far-off times and were left out", "", true},
    {"repaired_events", "imported events were not valid JSON and were repaired", "", false},
    {"damaged_events", "imported events were damaged beyond repair and were left out", "", true},
    {"cut_off_files", "imported files are cut off or damaged, and were read in part",
     "copy or export them again", true},
    {"skipped_files", "input files could not be used", "", true},
    {"passed_over_files", "input files are not the trace of a rank, and were passed over", "",
     false},
    {"mixed_jobs", "sets of files from different runs were numbered as the ranks of one",
     "give the files of one run", true},
    {"profiler_warnings", "warnings were left in imported files by the profiler that wrote them",
     "", true},
    {"xla_groups_unknown", "of XLA's collectives have no known group or size",
     "profile with a recent JAX, and leave its enable_hlo_proto on", true},
    {"unknown_events", "imported events are of kinds that dprof does not know", "", true},
    {"merged_processes", "processes in one imported file were read as one rank",
     "give each rank's own file", true},
    {"guessed_ranks", "imported processes state no rank and were numbered by file name or GPU",
     "set them with --assign-ranks", false},
    {"guessed_group_positions",
     "positions in a communicator were taken from the order of its ranks",
     "start nsys's capture before communicators are made", false},
    {"guessed_communicators",
     "kernels launched before the recording began were given their stream's communicator", "",
     false},
    {"nccl_calls_unsized", "imported NCCL calls have no size or communicator",
     "export with --include-blobs true --include-json true", true},
    {"opaque_graphs", "CUDA graphs were recorded whole and count as compute",
     "record with --cuda-graph-trace=node", true},
    {"unseen_mpi_completions",
     "MPI requests were not seen to complete, so they end with the call that started them", "",
     true},

    // Hardware counters and CPU samples
    {"counter_resets", "hardware counters were reset, losing the traffic since the reading before",
     "", false},
    {"counter_sampler_crashes", "hosts' counter samplers crashed, so their counters stop early",
     "try --gpu-metrics-devices none", true},
    {"counter_reads_failed", "readings of hardware counters failed", "", false},
    {"counters_saturated", "hardware counters reached their maximum and stopped",
     "ask for the port's counters to be reset (perfquery -R)", true},
    {"counter_wraps_unknown",
     "PCIe readings were too far apart to rule out a wrap, so those bytes are a lower bound",
     "sample fewer GPUs with --gpu-metrics-devices", true},
    {"nvswitch_unit_assumed", "hosts' switch bytes rest on an assumed unit", "", false},
    {"cpu_records_lost", "stack samples or context switches were lost",
     "lower --sampling-frequency or raise ulimit -l", true},
    {"threads_not_sampled", "threads have no stack samples", "see dprof doctor", true},
    {"threads_polled", "threads' states were polled from /proc and are approximate",
     "see dprof doctor", false},

    // Matching, clocks and iterations
    {"guessed_matches", "operations were matched by order and time, for want of sequence numbers",
     "", false},
    {"clocks_moved_without_groups",
     "clocks were moved to match collectives that name no group, which is wrong if the job has "
     "several",
     "trace with a PyTorch that records collectives' arguments, or with dprof-wrap", true},
    {"tied_matchings",
     "clocks fit two sets of matches, of which that with equal step numbers or else the smaller "
     "offset was taken",
     "profile with step markers (ProfilerStep or numbered NVTX ranges) that count alike on all "
     "ranks",
     true},
    {"acausal_operations",
     "operations end on one rank before they start on another, beyond the clocks' bounds", "",
     true},
    {"unaligned_clocks",
     "clocks are unaligned: they have no probes and share no operation with the others", "", true},
    {"work_without_launch",
     "kernels or copies have no launch record; they count in figures but do not end windows", "",
     false},
    {"work_before_launch", "kernels or copies start before their launch; they are kept", "", false},
    {"launches_without_gpu_record",
     "launches have no GPU record, so their work is missing from the figures",
     "wait for the GPU before the profiler stops, or record fewer steps", true},
    {"windows_without_launches",
     "GPUs have no launch record at all, so work went to the iteration in which it started",
     "record CUDA calls too", true},
    {"ranks_with_other_iterations", "ranks found their iterations in another way than most",
     "name the range with --iteration", true},
    {"ranks_with_several_processes",
     "ranks ran more than once, and have only their busiest process's iterations and host time",
     "record each job by itself", true},
    {"summarised_windows", "iterations come from the run's history and not from events", "", false},
    {"events_without_rank",
     "events belong to processes with no rank and are left out of the figures", "", false},

    // The dependency graph
    {"inferred_edges", "dependencies were inferred from timing, for want of sync records", "",
     false},
    {"dropped_edges", "matches were left out of the graph because they made a cycle", "", true},
};

}  // namespace

const QualityCounter* find_quality_counter(std::string_view name) {
  for (const QualityCounter& counter : kCounters) {
    if (counter.name == name) {
      return &counter;
    }
  }
  return nullptr;
}

}  // namespace dprof
