#include "transport/wire.h"

#include <capnp/message.h>
#include <capnp/serialize.h>

#include <cstring>

#include "transport/wire.capnp.h"

namespace dprof::transport {
namespace {

using MessageBuilder = schema::Message::Builder;

std::string within_limit(const std::string& text) {
  return text.substr(0, kMaxTextBytes);
}

void write_body(MessageBuilder out, const ChunkLabel& label) {
  out.setChunk(label.serial);
}

void write_body(MessageBuilder message, const Hello& hello) {
  auto out = message.initHello();
  out.setJobId(within_limit(hello.job.id));
  out.setJobName(within_limit(hello.job.name));
  out.setWrappers(hello.job.wrappers);
  auto settings = out.initSettings(hello.job.settings.size());
  unsigned index = 0;
  for (const auto& [name, value] : hello.job.settings) {
    settings[index].setName(within_limit(name));
    settings[index].setValue(within_limit(value));
    ++index;
  }
  out.setWrapper(hello.wrapper);
  out.setToken(within_limit(hello.token));
  out.setClock(within_limit(hello.clock));
  out.setResume(within_limit(hello.resume));
  out.setIsShard(hello.is_shard);
  out.setFirstShard(within_limit(hello.first_shard));
}

void write_body(MessageBuilder out, const Welcome& welcome) {
  out.setWelcome(within_limit(welcome.run_directory));
}

void write_body(MessageBuilder out, const Refusal& refusal) {
  out.setRefusal(within_limit(refusal.reason));
}

void write_body(MessageBuilder message, const Receipt& receipt) {
  auto out = message.initReceipt();
  out.setStored(kj::arrayPtr(receipt.stored.data(), receipt.stored.size()));
  out.setRefused(kj::arrayPtr(receipt.refused.data(), receipt.refused.size()));
  out.setReason(within_limit(receipt.reason));
  out.setRunIsRemoved(receipt.run_is_removed);
}

void write_body(MessageBuilder message, const Pulse& pulse) {
  auto out = message.initPulse();
  out.setNowNs(pulse.now_ns);
  out.setWindowBytes(pulse.window_bytes);
  out.setSwitches(pulse.switches);
  out.setDetails(pulse.details);
  out.setCapturing(pulse.capturing);
  out.setShouldProbe(pulse.should_probe);
  out.setJobEnded(pulse.job_ended);
}

void write_body(MessageBuilder out, Signal signal) {
  out.setSignal(static_cast<std::uint8_t>(signal));
}

void write_body(MessageBuilder out, const Notice& notice) {
  out.setNotice(within_limit(notice.line));
}

void write_body(MessageBuilder message, const Ping& ping) {
  auto out = message.initPing();
  out.setSentNs(ping.sent_ns);
  out.setReceivedNs(ping.received_ns);
  out.setClock(within_limit(ping.clock));
}

void write_body(MessageBuilder message, const Request& request) {
  auto out = message.initRequest();
  out.setRun(within_limit(request.run));
  if (request.capture) {
    out.setHasCapture(true);
    out.setCapture(static_cast<std::uint8_t>(*request.capture));
  }
}

void write_body(MessageBuilder message, const Answer& answer) {
  auto out = message.initAnswer();
  out.setRunDirectory(within_limit(answer.run_directory));
  out.setWrappers(answer.wrappers);
  out.setStatus(kj::arrayPtr(reinterpret_cast<const kj::byte*>(answer.status.data()),
                             std::min(answer.status.size(), kMaxStatusBytes)));
}

void write_body(MessageBuilder message, const Standstill& standstill) {
  auto out = message.initStandstill();
  out.setJobId(within_limit(standstill.job_id));
  auto chunks = out.initChunks(standstill.chunks.size());
  for (std::size_t place = 0; place < standstill.chunks.size(); ++place) {
    const std::string& chunk = standstill.chunks[place];
    chunks.set(place, kj::arrayPtr(reinterpret_cast<const kj::byte*>(chunk.data()), chunk.size()));
  }
}

struct PastLimit {};

void require_within(std::size_t size, std::size_t limit) {
  if (size > limit) {
    throw PastLimit{};
  }
}

std::string read_text(capnp::Text::Reader text) {
  require_within(text.size(), kMaxTextBytes);
  return {text.begin(), text.size()};
}

template <class Enum>
Enum read_enumerator(std::uint8_t value, Enum last) {
  require_within(value, static_cast<std::size_t>(last));
  return static_cast<Enum>(value);
}

std::vector<std::uint64_t> read_serials(capnp::List<std::uint64_t>::Reader list) {
  std::vector<std::uint64_t> serials;
  for (const std::uint64_t serial : list) {
    serials.push_back(serial);
  }
  return serials;
}

Hello read_hello(schema::Hello::Reader in) {
  Hello hello{.job = {.id = read_text(in.getJobId()),
                      .name = read_text(in.getJobName()),
                      .wrappers = in.getWrappers()},
              .wrapper = in.getWrapper(),
              .token = read_text(in.getToken()),
              .clock = read_text(in.getClock()),
              .resume = read_text(in.getResume()),
              .is_shard = in.getIsShard(),
              .first_shard = read_text(in.getFirstShard())};
  const auto settings = in.getSettings();
  require_within(settings.size(), kMaxSettings);
  for (const auto setting : settings) {
    hello.job.settings[read_text(setting.getName())] = read_text(setting.getValue());
  }
  return hello;
}

Pulse read_pulse(schema::Pulse::Reader in) {
  return {.now_ns = in.getNowNs(),
          .window_bytes = in.getWindowBytes(),
          .switches = in.getSwitches(),
          .details = in.getDetails(),
          .capturing = in.getCapturing(),
          .should_probe = in.getShouldProbe(),
          .job_ended = in.getJobEnded()};
}

Request read_request(schema::Request::Reader in) {
  Request request{.run = read_text(in.getRun())};
  if (in.getHasCapture()) {
    request.capture = read_enumerator(in.getCapture(), CaptureCommand::kDetail);
  }
  return request;
}

Answer read_answer(schema::Answer::Reader in) {
  const auto status = in.getStatus().asChars();
  require_within(status.size(), kMaxStatusBytes);
  return {.run_directory = read_text(in.getRunDirectory()),
          .wrappers = in.getWrappers(),
          .status = std::string(status.begin(), status.end())};
}

Standstill read_standstill(schema::Standstill::Reader in) {
  Standstill standstill{read_text(in.getJobId())};
  for (const auto chunk : in.getChunks()) {
    standstill.chunks.emplace_back(chunk.asChars().begin(), chunk.size());
  }
  return standstill;
}

std::optional<Message> read_body(schema::Message::Reader in) {
  switch (in.which()) {
    case schema::Message::CHUNK:
      return ChunkLabel{in.getChunk()};
    case schema::Message::HELLO:
      return read_hello(in.getHello());
    case schema::Message::WELCOME:
      return Welcome{read_text(in.getWelcome())};
    case schema::Message::REFUSAL:
      return Refusal{read_text(in.getRefusal())};
    case schema::Message::RECEIPT: {
      const auto receipt = in.getReceipt();
      return Receipt{read_serials(receipt.getStored()), read_serials(receipt.getRefused()),
                     read_text(receipt.getReason()), receipt.getRunIsRemoved()};
    }
    case schema::Message::PULSE:
      return read_pulse(in.getPulse());
    case schema::Message::SIGNAL:
      return read_enumerator(in.getSignal(), Signal::kWantDetail);
    case schema::Message::NOTICE:
      return Notice{read_text(in.getNotice())};
    case schema::Message::PING: {
      const auto ping = in.getPing();
      return Ping{ping.getSentNs(), ping.getReceivedNs(), read_text(ping.getClock())};
    }
    case schema::Message::REQUEST:
      return read_request(in.getRequest());
    case schema::Message::STANDSTILL:
      return read_standstill(in.getStandstill());
    case schema::Message::ANSWER:
      return read_answer(in.getAnswer());
  }
  return std::nullopt;
}

}  // namespace

std::string encode_message(const Message& message) {
  constexpr unsigned kUsualWords = 64;
  capnp::MallocMessageBuilder builder(kUsualWords);
  auto root = builder.initRoot<schema::Message>();
  root.setVersion(kWireVersion);
  std::visit([&](const auto& body) { write_body(root, body); }, message);
  const auto words = capnp::messageToFlatArray(builder);
  return {words.asChars().begin(), words.asChars().size()};
}

std::optional<Message> decode_message(std::string_view bytes) {
  if (bytes.empty() || bytes.size() % sizeof(capnp::word) != 0) {
    return std::nullopt;
  }
  // Cap'n Proto rejects a buffer that is not aligned, and ZeroMQ's frames often are not.
  auto words = kj::heapArray<capnp::word>(bytes.size() / sizeof(capnp::word));
  std::memcpy(words.asBytes().begin(), bytes.data(), bytes.size());
  // Each field is read once, so a sound message stays far below this, and a looped one does not.
  capnp::ReaderOptions options;
  options.traversalLimitInWords = 4 * words.size();
  try {
    capnp::FlatArrayMessageReader reader(words, options);
    const auto root = reader.getRoot<schema::Message>();
    return root.getVersion() == kWireVersion ? read_body(root) : std::nullopt;
  } catch (const kj::Exception&) {
    return std::nullopt;
  } catch (const PastLimit&) {
    return std::nullopt;
  }
}

}  // namespace dprof::transport
