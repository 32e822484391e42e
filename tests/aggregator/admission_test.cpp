// Who may connect, and the limits on those who do.
#include <gmock/gmock.h>

#include <zmq.hpp>

#include "tests/aggregator/loopback_fixture.h"
#include "trace/errors.h"
#include "transport/client.h"
#include "transport/probe_socket.h"
#include "transport/socket.h"

namespace dprof::test {
namespace {

using testing::HasSubstr;
using transport::Connection;
using transport::Key;

class Admission : public LoopbackFixture {
 protected:
  template <class Body>
  static bool receives(Connection& connection) {
    return eventually([&] {
      const auto message = connection.receive();
      return message && std::holds_alternative<Body>(*message);
    });
  }

  transport::Network network_;
};

TEST_F(Admission, AnotherKeyCanNeitherWriteNorAsk) {
  listen().start();
  Connection stranger(network_, address_, Key::random());
  stranger.send(transport::Hello{.job = wrapper().job});
  EXPECT_TRUE(eventually([&] { return stranger.mishaps().rejected; }));
  EXPECT_THAT([&] { transport::ping_aggregator(address_, Key::random()); },
              testing::ThrowsMessage<InputError>(HasSubstr("another key")));
  EXPECT_GT(transport::ping_aggregator(address_, key_), 0);
  EXPECT_TRUE(std::filesystem::is_empty(runs_.path()));
}

TEST_F(Admission, KnowingTheServersPublicKeyIsNotEnough) {
  listen().start();
  std::array<char, 41> server_secret{};
  std::array<char, 41> server_public{};
  zmq_z85_encode(server_secret.data(), key_.derive("curve").bytes.data(), 32);
  ASSERT_EQ(zmq_curve_public(server_public.data(), server_secret.data()), 0);
  std::array<char, 41> own_secret{};
  std::array<char, 41> own_public{};
  ASSERT_EQ(zmq_curve_keypair(own_public.data(), own_secret.data()), 0);

  zmq::socket_t socket(network_.context(), zmq::socket_type::dealer);
  socket.set(zmq::sockopt::linger, 0);
  socket.set(zmq::sockopt::curve_serverkey, server_public.data());
  socket.set(zmq::sockopt::curve_publickey, own_public.data());
  socket.set(zmq::sockopt::curve_secretkey, own_secret.data());
  struct Monitor : zmq::monitor_t {
    void on_event_handshake_failed_auth(const zmq_event_t&, const char*) override {
      refused = true;
    }
    bool refused = false;
  } monitor;
  monitor.init(socket, "inproc://stranger");
  socket.connect("tcp://" + address_.text());
  EXPECT_TRUE(eventually([&] { return monitor.check_event() && monitor.refused; }));
}

TEST_F(Admission, OnlyProbesSealedWithTheKeyAreAnswered) {
  listen().start();
  const transport::Endpoint endpoint = transport::resolve(address_);
  transport::ProbeSocket stranger(endpoint, Key::random());
  transport::ProbeSocket member(endpoint, key_);
  stranger.send({.exchange = 1}, endpoint);
  member.send({.exchange = 2}, endpoint);
  ASSERT_TRUE(eventually([&] { return member.next_arrival().has_value(); }));
  char byte = 0;
  EXPECT_LT(recv(stranger.descriptor(), &byte, 1, 0), 0);
}

TEST_F(Admission, APeersNamesCannotChooseAPath) {
  listen().start();
  transport::Hello hello{.job = wrapper().job};
  write_manifest(local_.path() / "mine.dprof", {.job_id = hello.job.id});
  hello.job.name = (local_.path() / "new").string();
  hello.resume = (local_.path() / "mine.dprof").string();
  Connection connection(network_, address_, key_);
  connection.send(hello);
  connection.send_chunk(0, std::make_shared<const std::string>(source_.events(1)));
  ASSERT_TRUE(receives<transport::Receipt>(connection));
  EXPECT_TRUE(list_segments(local_.path()).empty());
  EXPECT_EQ(list_segments(runs_.path()).at(0).parent_path().parent_path(), runs_.path());

  hello.job.id = "/../../x";
  Connection second(network_, address_, key_);
  second.send(hello);
  EXPECT_TRUE(receives<transport::Refusal>(second));
}

TEST_F(Admission, AFrameOverTheLimitEndsThatConnectionAlone) {
  listen().start();
  Connection connection(network_, address_, key_);
  connection.send_chunk(0, std::make_shared<const std::string>(kMaxChunkBytes + 4096, 'x'));
  EXPECT_TRUE(eventually([&] { return connection.mishaps().broken; }));
  EXPECT_GT(transport::ping_aggregator(address_, key_), 0);
}

TEST_F(Admission, APeerPastTheLimitIsTurnedAwayUntilAnotherLeaves) {
  listen({.most_peers = 1}).start();
  auto first = std::make_unique<Connection>(network_, address_, key_);
  first->send(transport::Ping{});
  ASSERT_TRUE(receives<transport::Ping>(*first));
  Connection second(network_, address_, key_);
  ASSERT_TRUE(eventually([&] { return second.mishaps().broken; }));
  first.reset();
  EXPECT_TRUE(eventually([&] {
    second.send(transport::Ping{});
    return second.receive().has_value();
  }));
}

}  // namespace
}  // namespace dprof::test
