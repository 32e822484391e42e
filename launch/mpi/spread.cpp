#include "launch/mpi/spread.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <sstream>

#include "launch/cli/inputs.h"
#include "launch/mpi/serialisation.h"
#include "trace/attempts.h"
#include "trace/errors.h"
#include "trace/run_directory.h"

namespace dprof::launch::mpi {
namespace {

using analysis::RankSurvey;
using analysis::ReadRequest;
using analysis::ReducedRank;

/// All that reading a rank depends on.
struct Source {
  std::vector<std::string> directories;
  std::size_t events = 0;
  std::size_t processes = 0;
  std::string iteration_range;
  std::string comm_pattern;
  int attempt = 0;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(directories, events, processes, iteration_range, comm_pattern, attempt);
  }
};

/// An empty message in its place dismisses a follower.
struct Task {
  Source source;
  std::optional<ReadRequest> reduction;  ///< Without it, the task is the survey.
  bool is_thorough = false;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(source, reduction, is_thorough);
  }
};

/// One process's answer.
struct Share {
  std::string problem;
  std::vector<RankSurvey> surveys;
  std::vector<ReducedRank> ranks;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(problem, surveys, ranks);
  }
};

template <class Message>
std::string to_bytes(const Message& message) {
  std::ostringstream bytes;
  cereal::BinaryOutputArchive{bytes}(message);
  return std::move(bytes).str();
}

template <class Message>
Message from_bytes(std::string bytes) {
  std::istringstream stream(std::move(bytes));
  Message message;
  cereal::BinaryInputArchive{stream}(message);
  return message;
}

Share carry_out(analysis::RankReader& reader, const Task& task) {
  return task.reduction ? Share{.ranks = reader.reduce(*task.reduction)}
                        : Share{.surveys = reader.survey(task.is_thorough)};
}

class SpreadReader : public analysis::RankReader {
 public:
  SpreadReader(const World& world, Source source, const Run& run, const analysis::Options& options)
      : RankReader(run, options),
        world_(world),
        source_(std::move(source)),
        own_(run, options, kLeader, world.size()) {}

  std::vector<RankSurvey> survey(bool is_thorough) override {
    return gather({source_, std::nullopt, is_thorough}, &Share::surveys);
  }
  std::vector<ReducedRank> reduce(const ReadRequest& request) override {
    return gather({source_, request}, &Share::ranks);
  }

 private:
  template <class Answer>
  std::vector<Answer> gather(const Task& task, std::vector<Answer> Share::*answers) {
    const std::string bytes = to_bytes(task);
    for (int follower = 1; follower < world_.size(); ++follower) {
      world_.send(follower, bytes);
    }
    // Whatever goes wrong, every follower is heard out, or it would wait for ever.
    std::vector<Share> shares(1);
    std::exception_ptr failure;
    try {
      shares.front() = carry_out(own_, task);
    } catch (...) {
      failure = std::current_exception();
    }
    for (int follower = 1; follower < world_.size(); ++follower) {
      shares.push_back(from_bytes<Share>(world_.receive(follower)));
    }
    if (failure) {
      std::rethrow_exception(failure);
    }

    std::size_t count = 0;
    for (const Share& share : shares) {
      if (!share.problem.empty()) {
        throw InputError(share.problem);
      }
      count += (share.*answers).size();
    }
    std::vector<Answer> all(count);
    for (std::size_t i = 0; i < count; ++i) {
      all[i] = std::move((shares[i % shares.size()].*answers).at(i / shares.size()));
    }
    return all;
  }

  const World& world_;
  Source source_;
  analysis::RankReader own_;
};

/// Opens the run for its first task, and keeps it for the rest.
class Follower {
 public:
  explicit Follower(const World& world) : world_(world) {}

  Share answer(const Task& task) {
    try {
      return carry_out(reader_ ? *reader_ : open(task.source), task);
    } catch (const std::exception& error) {
      std::array<char, 256> host{};
      gethostname(host.data(), host.size() - 1);
      return {
          fmt::format("process {} on {} cannot read the run, which every host must see at the "
                      "same path: {}",
                      world_.own_number(), host.data(), error.what())};
    }
  }

 private:
  analysis::RankReader& open(const Source& source) {
    prepare_heap_for_analysis();
    run_ =
        select_attempt(open_run_directories({source.directories.begin(), source.directories.end()}),
                       source.attempt);
    if (run_.event_count() != source.events || run_.processes.size() != source.processes) {
      throw InputError("the run has different events on that host; wait until the job has ended");
    }
    const analysis::Options options{.iteration_range = source.iteration_range,
                                    .comm_pattern = source.comm_pattern};
    return reader_.emplace(run_, options, world_.own_number(), world_.size());
  }

  const World& world_;
  Run run_;
  std::optional<analysis::RankReader> reader_;
};

}  // namespace

Leader::~Leader() {
  for (int follower = 1; follower < world_.size(); ++follower) {
    world_.send(follower, "");
  }
}

analysis::Analysis Leader::analyse(const std::vector<std::string>& directories, const Run& run,
                                   const analysis::Options& asked) {
  const analysis::Options options = analysis::with_settings_of(run, asked);
  Source source{{},
                run.event_count(),
                run.processes.size(),
                options.iteration_range,
                options.comm_pattern,
                run.attempt};
  for (const std::string& directory : directories) {
    source.directories.push_back(std::filesystem::absolute(directory));
  }
  return analysis::analyse_with(
      std::make_shared<SpreadReader>(world_, std::move(source), run, options), run, asked);
}

void follow(const World& world) {
  Follower follower(world);
  for (std::string task = world.receive(kLeader); !task.empty(); task = world.receive(kLeader)) {
    world.send(kLeader, to_bytes(follower.answer(from_bytes<Task>(task))));
  }
}

}  // namespace dprof::launch::mpi
