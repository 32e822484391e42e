// Prints a batch's rows as lines of JSON. Enumerations are numbers, and texts are read as Latin-1.
#pragma once

#include <fmt/format.h>

#include <cstdio>
#include <initializer_list>
#include <string>

#include "collector/ring/layout.h"
#include "trace/batch.h"
#include "trace/names.h"

namespace dprof::collector {

class RowPrinter {
 public:
  RowPrinter(std::FILE* output, const Batch& batch, std::size_t process)
      : output_(output), batch_(&batch), process_(process) {}

  void print_all() const {
    print_gpu_rows();
    print_host_rows();
    print_facts();
  }

 private:
  /// `names` are separated by spaces. "seen" is when the row was drained.
  template <class... Values>
  void print(const char* table, std::string_view names, const Values&... values) const {
    std::string line =
        fmt::format(R"({{"table":"{}","process":{},"seen":{})", table, process_, ring::now_ns());
    for (const std::string& value : {json(values)...}) {
      const std::string_view name = names.substr(0, names.find(' '));
      names.remove_prefix(std::min(names.size(), name.size() + 1));
      line.append(",\"").append(name).append("\":").append(value);
    }
    std::fputs(line.append("}\n").c_str(), output_);
  }

  template <class Number>
  std::string json(Number number) const {
    return std::to_string(static_cast<std::int64_t>(number));
  }
  std::string json(LocalTime time) const { return json(time.ns); }
  std::string json(StringId id) const { return json(std::string_view(batch_->strings[id])); }
  std::string json(std::string_view text) const {
    std::string quoted = "\"";
    for (const unsigned char byte : text) {
      const bool plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
      quoted += plain ? std::string(1, static_cast<char>(byte)) : fmt::format("\\u{:04x}", byte);
    }
    return quoted + '"';
  }

  void print_gpu_rows() const {
    for (const Kernel& row : batch_->kernels) {
      print("kernels",
            "start end name device stream correlation node grid_x block_x registers shared",
            row.start, row.end, row.name, row.device, row.stream, row.correlation, row.graph_node,
            row.grid_x, row.block_x, row.registers, row.dynamic_shared_bytes);
    }
    for (const MemoryOp& row : batch_->memory_ops) {
      print("memory_ops", "start end kind bytes source destination stream correlation", row.start,
            row.end, to_string(row.kind), row.bytes, to_string(row.source),
            to_string(row.destination), row.stream, row.correlation);
    }
    for (const Operation& row : batch_->operations) {
      print("operations",
            "time id communicator function sequence ordinal replay bytes peer correlation node "
            "datatype algorithm protocol",
            row.time, row.id, row.communicator.value, to_string(row.function), row.sequence,
            row.ordinal, row.replay, row.bytes, row.peer, row.correlation, row.graph_node,
            row.datatype, row.algorithm, row.protocol);
    }
    for (const NetworkTransfer& row : batch_->network_transfers) {
      print("transfers", "start end operation bytes peer steps is_send gpu_wait peer_wait wire",
            row.start, row.end, row.operation, row.bytes, row.peer, row.steps, row.is_send,
            row.gpu_wait_ns, row.peer_wait_ns, row.wire_ns);
    }
  }

  void print_host_rows() const {
    for (const CudaCall& row : batch_->cuda_calls) {
      print("calls", "start end name stack thread correlation kind", row.start, row.end, row.name,
            row.stack, row.thread, row.correlation, row.kind);
    }
    for (const Sync& row : batch_->syncs) {
      print("syncs", "time correlation event stream device kind", row.time, row.correlation,
            row.event, row.stream, row.device, row.kind);
    }
    for (const Range& row : batch_->ranges) {
      const auto start_of_name = std::string_view(batch_->strings[row.name]).substr(0, 64);
      print("ranges", "start end name domain thread kind", row.start, row.end, start_of_name,
            row.domain, row.thread, row.kind);
    }
    for (const OpenRange& row : batch_->open_ranges) {
      print("open_ranges", "time open_for name", row.time, row.open_for_ns, row.name);
    }
    for (const Heartbeat& row : batch_->heartbeats) {
      print("heartbeats", "time", row.time);
    }
  }

  void print_facts() const {
    for (const Device& row : batch_->devices) {
      print("devices", "index name uuid pci_bus memory bandwidth multiprocessors is_under_mps",
            row.index, row.name, row.uuid, row.pci_bus, row.memory_bytes, row.memory_bytes_per_s,
            row.multiprocessors, int{row.is_under_mps});
    }
    for (const Communicator& row : batch_->communicators) {
      print("communicators", "id name size position device", row.id.value, row.name, row.size,
            row.position, row.device);
    }
    for (const ThreadName& row : batch_->thread_names) {
      print("thread_names", "thread name", row.thread, row.name);
    }
    for (const SourceStatus& row : batch_->sources) {
      print("sources", "source available reason", row.source, row.available, row.reason);
    }
    for (const QualityCount& row : batch_->quality) {
      print("quality", "counter count", row.counter, row.count);
    }
  }

  std::FILE* output_;
  const Batch* batch_;
  std::size_t process_;
};

}  // namespace dprof::collector
