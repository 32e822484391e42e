// replay_chunks MODE ADDRESS KEY_FILE RECORDED_RUN SENDERS BYTES_EACH SCRATCH
//
// Sends a recorded run's event chunks again as many ranks, and prints what it sent as JSON.
//   bare      to bare_sink, as fast as it takes them
//   windowed  to dprof serve, as fast as its receipts allow
//   wrappers  to dprof serve through real Senders, each with its own threads, spool and probes
// The first two cost the sending side alike, so their ratio is the aggregator's.
#include <fmt/format.h>

#include <list>

#include "trace/run_directory.h"
#include "trace/storage/chunk_header.h"
#include "transport/sender.h"
#include "transport/socket.h"
#include "transport/this_host.h"

namespace {

using namespace dprof;
using namespace dprof::transport;

using Chunks = std::vector<std::shared_ptr<const std::string>>;

struct Load {
  Address address;
  Key key;
  Job job;
  std::vector<Chunks> ranks;
  std::uint64_t bytes = 0;
  std::uint64_t events = 0;
  std::uint64_t chunks = 0;
};

void fill_load(Load& load, const std::filesystem::path& recorded, std::size_t bytes_each) {
  std::vector<std::pair<ChunkHeader, std::string>> payloads;
  for (const auto& segment : list_segments(recorded)) {
    for_each_chunk(segment, [&](const ChunkHeader& header, std::string_view chunk) {
      if (header.kind == ChunkKind::kEvents && header.rank == 0) {
        payloads.emplace_back(header, chunk.substr(kChunkHeaderBytes));
      }
    });
  }
  for (std::int32_t rank = 0; rank < load.job.wrappers; ++rank) {
    Chunks& chunks = load.ranks.emplace_back();
    const ProcessId process = new_process_id();
    std::uint64_t events = 0;
    for (const std::uint64_t goal = load.bytes + bytes_each; load.bytes < goal;) {
      auto [header, payload] = payloads.at(chunks.size() % payloads.size());
      header.process = process;
      header.rank = rank;
      header.sequence = chunks.size();
      header.events_before = events;
      chunks.push_back(std::make_shared<const std::string>(storage::seal_chunk(header, payload)));
      events += header.events;
      load.bytes += chunks.back()->size();
    }
    load.events += events;
    load.chunks += chunks.size();
  }
}

struct Replayer {
  Connection connection;
  const Chunks& chunks;
  std::size_t sent = 0;
  std::size_t stored = 0;
  std::uint64_t in_flight_bytes = 0;
  std::uint64_t window_bytes = 0;
  int echoes = 0;

  void listen() {
    while (const auto message = connection.receive()) {
      if (const auto* pulse = std::get_if<Pulse>(&*message)) {
        window_bytes = pulse->window_bytes;
      } else if (const auto* receipt = std::get_if<Receipt>(&*message)) {
        for (const std::uint64_t serial : receipt->stored) {
          in_flight_bytes -= chunks[serial]->size();
          ++stored;
        }
      }
      echoes += std::holds_alternative<Ping>(*message) ? 1 : 0;
    }
  }

  void send_within(std::uint64_t window) {
    for (; sent < chunks.size() && in_flight_bytes < window; ++sent) {
      in_flight_bytes += chunks[sent]->size();
      connection.send_chunk(sent, chunks[sent]);
    }
  }
};

template <class Step>
void repeat_until_all(std::list<Replayer>& replayers, Step step) {
  for (bool all_done = false; !all_done;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    all_done = true;
    for (Replayer& replayer : replayers) {
      replayer.listen();
      all_done = step(replayer) && all_done;
    }
  }
}

/// Returns the time from the first chunk until the last is written.
Nanos replay(const Load& load, bool is_bare) {
  // A ZeroMQ context holds 1,023 sockets, and a connection takes three.
  constexpr std::size_t kConnectionsPerNetwork = 300;
  std::list<Network> networks;
  std::list<Replayer> replayers;
  for (const Chunks& chunks : load.ranks) {
    const auto rank = static_cast<std::int32_t>(replayers.size());
    if (rank % kConnectionsPerNetwork == 0) {
      networks.emplace_back();
    }
    replayers.push_back({Connection(networks.back(), load.address, load.key), chunks});
    replayers.back().connection.send(is_bare ? Message(Ping{}) : Hello{load.job, rank});
  }
  repeat_until_all(replayers, [](Replayer& one) { return one.echoes + one.window_bytes > 0; });

  const LocalTime start = local_now();
  repeat_until_all(replayers, [&](Replayer& one) {
    if (is_bare && one.sent == 0) {
      one.send_within(UINT64_MAX);
      one.connection.send(Ping{});
    }
    one.send_within(one.window_bytes);
    return one.echoes == 2 || one.stored == one.chunks.size();
  });
  return local_now() - start;
}

Nanos replay_through_senders(const Load& load, const std::filesystem::path& scratch) {
  constexpr Nanos kPatience = 120 * kSecond;
  std::list<Sender> senders;
  for (std::int32_t rank = 0; rank < load.job.wrappers; ++rank) {
    senders.emplace_back(SenderOptions{load.job, rank, {load.address}, load.key, scratch});
  }
  for (const Sender& sender : senders) {
    while (!sender.run_directory()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
  const LocalTime start = local_now();
  auto chunks = load.ranks.begin();
  for (Sender& sender : senders) {
    for (const auto& chunk : *chunks++) {
      sender.send(*chunk);
    }
  }
  for (Sender& sender : senders) {
    sender.finish(kPatience);
  }
  return local_now() - start;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 7) {
    return 2;
  }
  Load load{parse_address(words[1], "ADDRESS"), load_key(words[2]),
            Job{random_token(), "replay", std::stoi(words[4])}};
  fill_load(load, words[3], std::stoul(words[5]));
  const Nanos elapsed = words[0] == "wrappers" ? replay_through_senders(load, words[6])
                                               : replay(load, words[0] == "bare");
  std::size_t stored = 0;
  if (words[0] != "bare") {
    stored = open_run_directories({std::filesystem::path(words[6]) / "replay.dprof"}).event_count();
  }
  fmt::print(R"({{"ns":{},"bytes":{},"chunks":{},"events":{},"stored_events":{}}})", elapsed,
             load.bytes, load.chunks, load.events, stored);
}
