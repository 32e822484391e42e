#include "transport/wire.h"

#include <gtest/gtest.h>

#include <random>

namespace dprof::transport {
namespace {

std::vector<Message> one_of_each_message() {
  return {
      ChunkLabel{7},
      Hello{{"id", "train", 16, {{"max-size", "1G"}}}, 3, "token", "clock", "a.dprof", true, "h:1"},
      Welcome{"/runs/a.dprof"},
      Refusal{"no"},
      Receipt{{1, 2}, {3}, "full"},
      Pulse{-5, 4096, 2, 3, true, true, true},
      Signal::kGoodbye,
      Notice{"line"},
      Ping{1, 2, "clock"},
      Request{"a", CaptureCommand::kStop},
      Answer{"/runs/a.dprof", 4, std::string("a\0b", 3)},
      Standstill{"job", {"chunk", std::string("a\0b", 3)}}};
}

template <class Body>
Body through_the_wire(const Body& body) {
  return std::get<Body>(decode_message(encode_message(body)).value_or(ChunkLabel{}));
}

TEST(Wire, EveryKindOfMessageDecodesAtAnOddAddress) {
  ASSERT_EQ(one_of_each_message().size(), std::variant_size_v<Message>);
  for (const Message& message : one_of_each_message()) {
    const std::string shifted = "x" + encode_message(message);
    const Message decoded =
        decode_message(std::string_view(shifted).substr(1)).value_or(Notice{"undecoded"});
    EXPECT_EQ(decoded.index(), message.index());
    EXPECT_EQ("x" + encode_message(decoded), shifted);
  }
}

TEST(Wire, AHelloKeepsItsFields) {
  const Hello hello = through_the_wire(std::get<Hello>(one_of_each_message()[1]));
  EXPECT_EQ(hello.job.wrappers, 16);
  EXPECT_EQ(hello.job.settings.at("max-size"), "1G");
  EXPECT_EQ(hello.wrapper, 3);
  EXPECT_EQ(hello.resume, "a.dprof");
  EXPECT_EQ(hello.first_shard, "h:1");
}

TEST(Wire, TheLargestMessageCanBeReadAgainAndAgain) {
  const std::string bytes = encode_message(Answer{.status = std::string(kMaxStatusBytes, 's')});
  for (int reading = 0; reading < 10; ++reading) {
    EXPECT_EQ(std::get<Answer>(decode_message(bytes).value_or(Answer{})).status.size(),
              kMaxStatusBytes);
  }
}

TEST(Wire, ATruncatedMessageIsRefused) {
  for (const Message& message : one_of_each_message()) {
    const std::string bytes = encode_message(message);
    for (std::size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_FALSE(decode_message(bytes.substr(0, size)).has_value()) << size;
    }
  }
}

TEST(Wire, TextsAreCutAndTooManySettingsAreRefused) {
  EXPECT_EQ(through_the_wire(Notice{std::string(2 * kMaxTextBytes, 'n')}).line.size(),
            kMaxTextBytes);
  Hello hello;
  for (std::size_t setting = 0; setting <= kMaxSettings; ++setting) {
    hello.job.settings[std::to_string(setting)] = "";
  }
  EXPECT_FALSE(decode_message(encode_message(hello)).has_value());
}

TEST(Wire, DamageNeverThrows) {
  std::mt19937 random(1);
  for (const Message& message : one_of_each_message()) {
    for (int trial = 0; trial < 200; ++trial) {
      std::string bytes = encode_message(message);
      bytes[random() % bytes.size()] = static_cast<char>(random());
      EXPECT_NO_THROW(decode_message(bytes));
    }
  }
}

}  // namespace
}  // namespace dprof::transport
