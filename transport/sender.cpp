#include "transport/sender.h"

#include <fmt/format.h>

#include <condition_variable>
#include <mutex>

#include "trace/units.h"
#include "transport/descriptor.h"
#include "transport/outbox.h"
#include "transport/own_stream.h"
#include "transport/this_host.h"
#include "transport/uplink.h"

namespace dprof::transport {
namespace {

// How often timers are looked at, with and without a session.
constexpr Nanos kSessionTick = 100 * kMillisecond;
constexpr Nanos kSearchTick = 20 * kMillisecond;
// However patient the caller, an aggregator that is silent this long does not hold up the exit.
constexpr Nanos kExitSilence = 3 * kSecond;
constexpr Nanos kGoodbyePatience = 200 * kMillisecond;
// For spooling what is left. Past it the disk is taken to have hung, and the thread is abandoned.
constexpr Nanos kClosingAllowance = 10 * kSecond;

/// What the sender's callers and its thread share.
struct Mailbox {
  std::mutex mutex;
  std::condition_variable changed;
  Wakeup work;
  Wakeup orders_ready;

  std::vector<std::string> chunks;
  std::size_t chunk_bytes = 0;
  std::uint64_t sent_events = 0;
  std::uint64_t overflow_events = 0;
  bool wants_detail = false;
  std::optional<LocalTime> finish_by;
  bool is_abandoned = false;

  Orders orders;
  std::optional<std::filesystem::path> run_directory;
  std::optional<Nanos> aggregator_offset_ns;
  std::optional<Delivery> delivery;
  bool job_ended = false;
  bool thread_ended = false;

  template <class Change>
  void update(Change change) {
    const std::lock_guard lock(mutex);
    change();
    changed.notify_all();
  }
};

std::string describe_problem(const Delivery& delivery, const std::string& network_trouble) {
  const std::string& cause = delivery.problem.empty() ? network_trouble : delivery.problem;
  const std::string spool = printable(delivery.spool.string());
  const std::string left =
      fmt::format("chunks stay in {} on {}; join them to the run with: dprof merge -o RUN {}",
                  spool, printable(host_name()), spool);
  if (delivery.lost_events > 0) {
    return fmt::format("{} events were lost, as the aggregator did not take them and {}{}",
                       format_count(static_cast<std::int64_t>(delivery.lost_events)),
                       printable(delivery.problem.empty() ? "the disk was too slow" : cause),
                       spool.empty() ? "" : "; other " + left);
  }
  return spool.empty() ? "" : fmt::format("{}, so {}", printable(cause), left);
}

/// The sender's thread.
class Courier {
 public:
  Courier(const SenderOptions& options, Mailbox& mailbox)
      : mailbox_(mailbox), uplink_(options), outbox_(options) {
    if (!options.run_directory.empty()) {
      outbox_.spool().move_into(options.run_directory);
    }
  }

  void run() {
    while (!finish_by_) {
      add(own_.take_chunks());
      step(local_now() + kSessionTick);
    }
    const Delivery delivery = deliver_the_rest(*finish_by_);
    say_goodbye();
    mailbox_.update([&] { mailbox_.delivery = delivery; });
    while (uplink_.session() != nullptr && !job_ended_ && !is_abandoned_) {
      wait(local_now() + kSessionTick);
      listen();
    }
  }

 private:
  void add(std::vector<std::string> chunks) {
    for (std::string& chunk : chunks) {
      outbox_.add(std::move(chunk), local_now());
    }
  }

  void step(LocalTime deadline) {
    listen();
    if (Uplink::Lead* session = uplink_.session()) {
      for (Parcel& parcel : outbox_.take_sendable(pulse_.window_bytes, local_now())) {
        session->connection.send_chunk(parcel.serial, std::move(parcel.chunk));
      }
    } else {
      outbox_.recall();
    }
    outbox_.tend(uplink_.session() != nullptr, local_now());
    if (!finish_by_ || !outbox_.is_settled(local_now())) {
      wait(deadline);
    }
  }

  void wait(LocalTime deadline) {
    std::vector<Pollable> sources = uplink_.pollables();
    sources.push_back({.descriptor = mailbox_.work.descriptor()});
    const Nanos tick = uplink_.session() != nullptr ? kSessionTick : kSearchTick;
    wait_for_any(sources, std::min(tick, deadline - local_now()));
    mailbox_.work.clear();

    std::unique_lock lock(mailbox_.mutex);
    auto chunks = std::exchange(mailbox_.chunks, {});
    mailbox_.chunk_bytes = 0;
    finish_by_ = mailbox_.finish_by;
    is_abandoned_ = mailbox_.is_abandoned;
    const bool wants_detail = std::exchange(mailbox_.wants_detail, false);
    lock.unlock();

    add(std::move(chunks));
    if (wants_detail && uplink_.session() != nullptr) {
      uplink_.session()->connection.send(Signal::kWantDetail);
    }
  }

  void listen() {
    for (const Message& message : uplink_.poll(local_now())) {
      std::visit([this](const auto& body) { handle(body); }, message);
    }
  }

  void handle(const Welcome& welcome) {
    outbox_.recall();
    is_first_pulse_ = true;
    const Uplink::Lead* session = uplink_.session();
    if (session != nullptr && !session->local_directory.empty()) {
      outbox_.spool().move_into(session->local_directory);
    }
    mailbox_.update([&] { mailbox_.run_directory = welcome.run_directory; });
  }

  void handle(const Receipt& receipt) { outbox_.accept(receipt, local_now()); }
  void handle(Signal signal) { goodbye_arrived_ = goodbye_arrived_ || signal == Signal::kGoodbye; }
  void handle(const Notice& notice) {
    mailbox_.update([&] { mailbox_.orders.notices.push_back(printable(notice.line)); });
    mailbox_.orders_ready.raise();
  }
  template <class Other>
  void handle(const Other& /*unexpected*/) {}

  void handle(const Pulse& pulse) {
    std::vector<CaptureCommand> captures;
    if (pulse.switches != 0 &&
        (pulse.switches != pulse_.switches || pulse.capturing != pulse_.capturing)) {
      captures.push_back(pulse.capturing ? CaptureCommand::kStart : CaptureCommand::kStop);
    }
    if (pulse.details != pulse_.details && !is_first_pulse_) {
      captures.push_back(CaptureCommand::kDetail);
    }
    pulse_ = pulse;
    is_first_pulse_ = false;
    job_ended_ = pulse.job_ended && goodbye_arrived_;
    mailbox_.update([&] {
      auto& all = mailbox_.orders.captures;
      all.insert(all.end(), captures.begin(), captures.end());
      mailbox_.aggregator_offset_ns = pulse.now_ns - local_now().ns;
      mailbox_.job_ended = job_ended_;
    });
    if (!captures.empty()) {
      mailbox_.orders_ready.raise();
    }
    const Uplink::Lead* session = uplink_.session();
    if (!pulse.should_probe) {
      own_.stop_probing();
    } else if (session != nullptr && !finish_by_) {
      own_.probe(session->address, session->key);
    }
  }

  Delivery deliver_the_rest(LocalTime deadline) {
    add(own_.finish());
    const LocalTime started = local_now();
    do {
      step(deadline);
    } while ((!outbox_.is_settled(local_now()) || uplink_.session() == nullptr) &&
             local_now() < deadline &&
             local_now() - std::max(started, uplink_.last_heard()) < kExitSilence);

    Delivery delivery = outbox_.close();
    mailbox_.update([&] {
      delivery.lost_events += mailbox_.overflow_events;
      delivery.run_directory = mailbox_.run_directory.value_or("");
    });
    delivery.problem = describe_problem(delivery, uplink_.trouble());
    return delivery;
  }

  void say_goodbye() {
    if (Uplink::Lead* session = uplink_.session()) {
      session->connection.send(Signal::kGoodbye);
    }
    uplink_.stop_searching();
    const LocalTime deadline = local_now() + kGoodbyePatience;
    while (uplink_.session() != nullptr && !goodbye_arrived_ && local_now() < deadline) {
      wait(deadline);
      listen();
    }
  }

  Mailbox& mailbox_;
  Uplink uplink_;
  Outbox outbox_;
  OwnStream own_{ProcessRole::kHost, "dprof-wrap"};
  Pulse pulse_;
  std::optional<LocalTime> finish_by_;
  bool is_first_pulse_ = true;
  bool is_abandoned_ = false;
  bool goodbye_arrived_ = false;
  bool job_ended_ = false;
};

Delivery failed_delivery(const Mailbox& mailbox, std::string_view cause) {
  return {.lost_events = mailbox.sent_events,
          .run_directory = mailbox.run_directory.value_or(""),
          .problem = fmt::format("this rank's last events may be lost: {}", cause)};
}

}  // namespace

struct Sender::State : Mailbox {
  SenderOptions options;
  std::thread thread;

  void run() {
    try {
      Courier(options, *this).run();
    } catch (const std::exception& error) {
      update([&] { delivery = delivery.value_or(failed_delivery(*this, error.what())); });
    }
    update([&] { thread_ended = true; });
  }
};

Sender::Sender(SenderOptions options) : state_(std::make_shared<State>()) {
  state_->options = std::move(options);
  state_->thread = start_quiet_thread([state = state_] { state->run(); });
}

Sender::~Sender() {
  finish(0);
  std::unique_lock lock(state_->mutex);
  state_->is_abandoned = true;
  state_->work.raise();
  // A name lookup or a dead file server can hold the thread for minutes.
  if (state_->changed.wait_for(lock, std::chrono::seconds(2),
                               [&] { return state_->thread_ended; })) {
    lock.unlock();
    state_->thread.join();
  } else {
    state_->thread.detach();
  }
}

void Sender::send(std::string chunk) {
  const ChunkHeader header = read_chunk_header(chunk).value_or(ChunkHeader{});
  const std::lock_guard lock(state_->mutex);
  state_->sent_events += header.events;
  // This only fills while the thread is stuck in a write.
  const std::size_t room = state_->options.memory_limit_bytes * (header.events == 0 ? 2 : 1);
  if (state_->chunk_bytes > std::max(room, kMaxChunkBytes)) {
    state_->overflow_events += header.events;
    return;
  }
  state_->chunk_bytes += chunk.size();
  state_->chunks.push_back(std::move(chunk));
  state_->work.raise();
}

int Sender::orders_descriptor() const {
  return state_->orders_ready.descriptor();
}

Orders Sender::take_orders() {
  const std::lock_guard lock(state_->mutex);
  state_->orders_ready.clear();
  return std::exchange(state_->orders, {});
}

void Sender::request_detail() {
  const std::lock_guard lock(state_->mutex);
  state_->wants_detail = true;
  state_->work.raise();
}

std::optional<Nanos> Sender::aggregator_offset_ns() const {
  const std::lock_guard lock(state_->mutex);
  return state_->aggregator_offset_ns;
}

std::optional<std::filesystem::path> Sender::run_directory() const {
  const std::lock_guard lock(state_->mutex);
  return state_->run_directory;
}

Delivery Sender::finish(Nanos patience) {
  std::unique_lock lock(state_->mutex);
  state_->finish_by = state_->finish_by.value_or(local_now() + patience);
  state_->work.raise();
  state_->changed.wait_for(lock, std::chrono::nanoseconds(patience + kClosingAllowance),
                           [&] { return state_->delivery.has_value(); });
  Delivery delivery =
      state_->delivery.value_or(failed_delivery(*state_, "the disk does not answer"));
  state_->delivery = delivery;
  return delivery;
}

bool Sender::wait_for_job(Nanos patience) {
  std::unique_lock lock(state_->mutex);
  state_->changed.wait_for(lock, std::chrono::nanoseconds(patience),
                           [&] { return state_->job_ended || state_->thread_ended; });
  return state_->job_ended;
}

}  // namespace dprof::transport
