// A real aggregator and real senders in one process, on loopback.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <thread>

#include "aggregator/server.h"
#include "tests/support/temporary_directory.h"
#include "trace/run_directory.h"
#include "transport/sender.h"
#include "transport/this_host.h"

namespace dprof::test {

constexpr Nanos kAmplePatience = 60 * kSecond;

inline bool eventually(const std::function<bool()>& condition) {
  const LocalTime deadline = transport::local_now() + kAmplePatience;
  while (!condition()) {
    if (transport::local_now() > deadline) {
      return false;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

class ServerThread {
 public:
  explicit ServerThread(aggregator::ServerOptions options) : server(std::move(options)) {}
  ~ServerThread() {
    stop_.raise();
    if (thread_.joinable()) {
      thread_.join();
    }
  }
  void start() {
    thread_ = std::thread([this] { server.run(stop_.descriptor()); });
  }

  aggregator::Server server;

 private:
  transport::Wakeup stop_;
  std::thread thread_;
};

/// Makes one process's chunks, of ranges that do not compress.
class ChunkSource {
 public:
  explicit ChunkSource(int rank = 0) : encoder_(new_process_id(), rank) {}

  std::string events(int count) {
    Batch batch;
    for (int event = 0; event < count; ++event) {
      batch.ranges.push_back({.name = batch.strings.intern("work"), .thread = random_()});
    }
    return encoder_.encode(batch).at(0);
  }

  std::string ending() {
    Batch batch;
    batch.endings.emplace_back();
    return encoder_.encode(batch).at(0);
  }

 private:
  ChunkEncoder encoder_;
  std::mt19937_64 random_{1};
};

class LoopbackFixture : public testing::Test {
 protected:
  /// Listens, on the same port as before if there was one, but reads nothing until it is started.
  ServerThread& listen(aggregator::ServerOptions options = {}) {
    server_.reset();
    options.listen = address_;
    options.key = key_;
    options.output = runs_.path();
    server_ = std::make_unique<ServerThread>(std::move(options));
    address_.port = server_->server.port();
    return *server_;
  }

  transport::SenderOptions wrapper(int place = 0, int wrappers = 1) const {
    return {.job = {transport::make_job_id("launch"), "train", wrappers},
            .wrapper = place,
            .aggregators = {address_},
            .key = key_,
            .folder = local_.path()};
  }

  std::filesystem::path run_path() const { return runs_.path() / "train.dprof"; }
  dprof::Run stored_run() const { return RunFollower({run_path()}).snapshot(); }

  TemporaryDirectory runs_;
  TemporaryDirectory local_;
  transport::Key key_ = transport::Key::random();
  transport::Address address_{"127.0.0.1", 0};
  std::unique_ptr<ServerThread> server_;
  ChunkSource source_;
};

}  // namespace dprof::test
