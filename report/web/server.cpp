#include "report/web/server.h"

#include <fmt/format.h>
#include <sys/random.h>

#include <future>
#include <nlohmann/json.hpp>

#include "report/perfetto/perfetto.h"
#include "report/web/answers.h"
#include "report/web/page.h"
#include "trace/errors.h"
#include "transport/http/bounded_server.h"

namespace dprof::report {
namespace {

using httplib::Request;
using httplib::Response;

constexpr const char* kLoopback = "127.0.0.1";
constexpr const char* kPlainText = "text/plain; charset=utf-8";
constexpr const char* kJsonType = "application/json";
/// A browser keeps six connections open, and each holds a thread.
constexpr std::size_t kServerThreads = 24;

std::string new_token() {
  std::array<std::uint64_t, 2> bits{};
  if (::getentropy(bits.data(), sizeof bits) != 0) {
    throw InputError("the system gave no random numbers for the viewer's token");
  }
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

/// Takes as long wherever they differ.
bool same_token(std::string_view given, std::string_view token) {
  int difference = given.size() == token.size() ? 0 : 1;
  for (std::size_t i = 0; i < std::min(given.size(), token.size()); ++i) {
    difference |= given[i] ^ token[i];
  }
  return difference == 0;
}

/// Any port will do, since an SSH tunnel may listen on another.
bool names_loopback(std::string_view host) {
  const std::size_t colon = host.find_last_not_of("0123456789");
  if (colon != std::string_view::npos && host[colon] == ':') {
    host = host.substr(0, colon);
  }
  return host == "localhost" || host == kLoopback || host == "[::1]";
}

void refuse(Response& response, int status, const std::string& reason) {
  response.status = status;
  response.set_content(reason + "\n", kPlainText);
}

/// A provider of known length keeps the library from compressing the body itself, slowly.
void send_body(Response& response, std::string body, const char* type) {
  const auto shared = std::make_shared<const std::string>(std::move(body));
  response.set_content_provider(
      shared->size(), type,
      [shared](std::size_t offset, std::size_t length, httplib::DataSink& sink) {
        const std::string_view part =
            std::string_view(*shared).substr(std::min(offset, shared->size()), length);
        return !part.empty() && sink.write(part.data(), part.size());
      });
}

void send_packed(const Request& request, Response& response, std::string body, const char* type) {
  // Packing pays through a tunnel, but more than this would take much of a zoom's time.
  constexpr std::size_t kMostPackedBytes = std::size_t{1} << 20;
  if (body.size() <= kMostPackedBytes &&
      request.get_header_value("Accept-Encoding").find("gzip") != std::string::npos) {
    response.set_header("Content-Encoding", "gzip");
    body = gzip(body, Effort::kQuick);
  }
  send_body(response, std::move(body), type);
}

Question question_in(const Request& request, const AnalysedRun& analysed) {
  return {{request.params.begin(), request.params.end()}, analysed};
}

/// Lets a writer of streams feed a chunked response.
class SinkBuffer : public std::streambuf {
 public:
  explicit SinkBuffer(httplib::DataSink& sink) : sink_(sink) {}

 protected:
  std::streamsize xsputn(const char* bytes, std::streamsize count) override {
    return count == 0 || sink_.write(bytes, count) ? count : 0;
  }

 private:
  httplib::DataSink& sink_;
};

void send_perfetto(const Request& request, Response& response,
                   const std::shared_ptr<const AnalysedRun>& analysed) {
  const Question question = question_in(request, *analysed);
  PerfettoChoice choice{.within = question.stretch()};
  if (request.has_param("ranks")) {
    choice.ranks = question.numbers("ranks");
  }
  response.set_header("Content-Disposition", "attachment");
  response.set_chunked_content_provider("application/octet-stream",
                                        [analysed, choice](std::size_t, httplib::DataSink& sink) {
                                          SinkBuffer buffer(sink);
                                          std::ostream out(&buffer);
                                          write_perfetto(analysed->timeline(), choice, out);
                                          sink.done();
                                          return out.good();
                                        });
}

std::string status_json(const ViewedRuns& runs) {
  const FollowedRun::State state = runs.run.state();
  return nlohmann::json{{"generation", state.generation},
                        {"growing", state.growing},
                        {"baseline", valid_utf8(runs.baseline_name)},
                        {"trouble", valid_utf8(state.trouble)}}
      .dump();
}

void add_routes(httplib::Server& server, const ViewedRuns& runs) {
  FollowedRun& run = runs.run;
  const auto route = [&](const char* path, const httplib::Server::Handler& handler) {
    server.Get(path, [handler](const Request& request, Response& response) {
      try {
        handler(request, response);
      } catch (const UsageError& error) {
        refuse(response, 400, error.what());
      } catch (const std::exception& error) {
        refuse(response, 500, error.what());
      }
    });
  };
  const auto answer = [&](const char* path, const char* type, auto* answer_to) {
    route(path, [&run, type, answer_to](const Request& request, Response& response) {
      send_packed(request, response, answer_to(question_in(request, *run.state().analysed)), type);
    });
  };
  route("/", [&run, input = runs.input](const Request& request, Response& response) {
    send_packed(request, response, render_page({run.state().analysed->run().name, input}),
                "text/html; charset=utf-8");
  });
  route("/api/overview", [&run](const Request&, Response& response) {
    response.set_header("Content-Encoding", "gzip");
    send_body(response, std::string(run.state().analysed->overview()), kJsonType);
  });
  route("/api/status", [&runs](const Request&, Response& response) {
    runs.run.refresh();
    send_body(response, status_json(runs), kJsonType);
  });
  route("/api/perfetto", [&run](const Request& request, Response& response) {
    send_perfetto(request, response, run.state().analysed);
  });
  route("/api/baseline", [&runs](const Request& request, Response& response) {
    if (!runs.baseline) {
      throw UsageError("dprof view was started without --baseline");
    }
    send_packed(request, response, answer_flame(question_in(request, *runs.baseline)), kJsonType);
  });
  answer("/api/flame", kJsonType, answer_flame);
  answer("/api/activity", "application/octet-stream", answer_activity);
  answer("/api/tile", kJsonType, answer_tile);
  answer("/api/operation", kJsonType, answer_operation);
  answer("/api/iteration", kJsonType, answer_iteration);
  answer("/api/linked", kJsonType, answer_linked);
  answer("/api/match", kJsonType, answer_match);
  answer("/api/scan", kJsonType, answer_scan);
  answer("/api/search", kJsonType, answer_search);
}

void guard(httplib::Server& server, const std::string& token) {
  using Verdict = httplib::Server::HandlerResponse;
  server.set_default_headers({{"Cache-Control", "no-store"},
                              {"Referrer-Policy", "no-referrer"},
                              {"X-Content-Type-Options", "nosniff"},
                              {"X-Frame-Options", "DENY"}});
  server.set_pre_routing_handler([token](const Request& request, Response& response) {
    if (!names_loopback(request.get_header_value("Host"))) {
      refuse(response, 403, "dprof view answers only at localhost; from elsewhere, use ssh -L");
    } else if (!same_token(request.get_param_value("token"), token)) {
      refuse(response, 403, "The token is wrong; open the whole address that dprof view printed");
    } else {
      return Verdict::Unhandled;
    }
    return Verdict::Handled;
  });
}

}  // namespace

void serve_viewer(const ViewedRuns& runs, int port,
                  const std::function<void(const ViewerAddress&)>& on_ready) {
  transport::BoundedServer server(kServerThreads);
  server.set_tcp_nodelay(true);
  server.set_keep_alive_max_count(1000);
  const std::string token = new_token();
  guard(server, token);
  add_routes(server, runs);

  const int bound = port == 0 ? server.bind_to_any_port(kLoopback)
                              : (server.bind_to_port(kLoopback, port) ? port : -1);
  if (bound < 0) {
    throw InputError(fmt::format("cannot listen on {}:{}: {}; choose another with --port",
                                 kLoopback, port, std::strerror(errno)));
  }
  on_ready({bound, fmt::format("http://{}:{}/?token={}", kLoopback, bound, token)});
  // The index is made while the reader looks at the overview. If that fails, a search tries again
  // and says why.
  const auto indexing =
      std::async(std::launch::async, [analysed = runs.run.state().analysed]() mutable {
        std::exchange(analysed, nullptr)->search_index();
      });
  server.listen_after_bind();
}

}  // namespace dprof::report
