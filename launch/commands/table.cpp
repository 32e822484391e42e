#include "launch/commands/table.h"

#define DPROF_COMMANDS(COMMAND) \
  COMMAND(report)               \
  COMMAND(view)                 \
  COMMAND(timeline)             \
  COMMAND(stats)                \
  COMMAND(diff)                 \
  COMMAND(export)               \
  COMMAND(import)               \
  COMMAND(top)                  \
  COMMAND(start)                \
  COMMAND(stop)                 \
  COMMAND(serve)                \
  COMMAND(merge)                \
  COMMAND(doctor)

namespace dprof::launch {

#define DPROF_DECLARE_COMMAND(name) Command name##_command();
DPROF_COMMANDS(DPROF_DECLARE_COMMAND)

std::vector<Command> all_commands() {
#define DPROF_LIST_COMMAND(name) name##_command(),
  return {DPROF_COMMANDS(DPROF_LIST_COMMAND)};
}

}  // namespace dprof::launch
