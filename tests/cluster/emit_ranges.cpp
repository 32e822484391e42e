// emit_ranges FOLDER RANGES_PER_TICK: a program whose events can be counted from outside.
//
// Every 10 ms it records that many NVTX ranges, with names that do not compress, and writes its
// total and its process id to FOLDER/$RANK. It ends once FOLDER/stop exists.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>

#include "examples/range.h"

int main(int argc, char** argv) {
  const char* rank = std::getenv("RANK");
  rank = rank != nullptr ? rank : std::getenv("OMPI_COMM_WORLD_RANK");
  if (argc != 3 || rank == nullptr) {
    return 2;
  }
  const std::string folder = argv[1];
  const int per_tick = std::stoi(argv[2]);
  const int progress = open((folder + "/" + rank).c_str(), O_WRONLY | O_CREAT, 0644);
  std::mt19937_64 random(getpid());
  for (long total = per_tick; access((folder + "/stop").c_str(), F_OK) != 0; total += per_tick) {
    for (int range = 0; range < per_tick; ++range) {
      const example::Range scope(std::to_string(random()) + std::to_string(random()));
    }
    lseek(progress, 0, SEEK_SET);
    dprintf(progress, "%15ld %d", total, getpid());
    usleep(10'000);
  }
  return 0;
}
