// Byte strings of any length between MPI processes.
#pragma once

#include <string>

namespace dprof::launch::mpi {

/// The process that reads the command line and writes the report.
constexpr int kLeader = 0;

/// MPI for as long as it lives.
class World {
 public:
  World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  int own_number() const { return own_number_; }
  int size() const { return size_; }

  void send(int receiver, const std::string& bytes) const;
  std::string receive(int sender) const;

 private:
  int own_number_ = 0;
  int size_ = 1;
};

}  // namespace dprof::launch::mpi
