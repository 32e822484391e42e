// Runs the recording beside the supervisor, so that no failure of it can end the job.
//
// A launcher tears a job down when one of its wrappers dies. So an exception here ends only the
// recording, and so does a crash on any thread that lets its signal through, such as one inside a
// vendor's library: that thread is parked, and the command runs on.
#pragma once

#include <functional>

namespace dprof::launch {

/// Call it once, with all signals blocked. Returns a descriptor that becomes readable when `work`
/// has returned or failed. What `work` refers to must last until the process ends.
int start_recording_thread(std::function<void()> work, int command_pid);

/// If so, `work` may be waiting for a lock that will never be released.
bool has_thread_crashed();

}  // namespace dprof::launch
