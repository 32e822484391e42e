#include "launch/wrap/chunk_stream.h"

#include "transport/this_host.h"

namespace dprof::launch {

ChunkStream::ChunkStream(transport::Sender& sender)
    : sender_(sender), encoder_(new_process_id(), kUnknown) {}

void ChunkStream::identify(pid_t pid, std::string_view program, const Role& role) {
  encoder_.set_rank(role.rank);
  Batch rows;
  rows.identities.push_back({.host = rows.strings.intern(transport::host_name()),
                             .clock = rows.strings.intern(transport::clock_name()),
                             .program = rows.strings.intern(program),
                             .recorder = rows.strings.intern("dprof"),
                             .pid = pid,
                             .rank = role.rank,
                             .world_size = role.world_size,
                             .role = role.role});
  send(rows);
}

void ChunkStream::send(Batch& rows) {
  if (rows.empty()) {
    return;
  }
  for (std::string& chunk : encoder_.encode(rows)) {
    sender_.send(std::move(chunk));
  }
  rows.clear_rows();
}

void ChunkStream::end(const Ending& ending) {
  Batch rows;
  rows.endings.push_back(ending);
  send(rows);
}

}  // namespace dprof::launch
