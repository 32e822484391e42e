// Runs the recording beside the supervisor, so that no failure of it can end the job.
//
// A launcher tears a job down when one of its wrappers dies. So an exception here ends only the
// recording, and so does a crash: the thread that crashed is parked, and the command runs on.
#pragma once

#include <functional>

namespace dprof::launch {

/// Call it once, with all signals blocked. Returns a descriptor that becomes readable when `work`
/// has returned or failed. What `work` refers to must last until the process ends.
int start_recording_thread(std::function<void()> work, int command_pid);

}  // namespace dprof::launch
