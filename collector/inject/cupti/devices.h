// The GPUs on which the application has contexts. Nothing here creates one or waits for a device.
#pragma once

#include <cstdint>

#include "collector/inject/cupti/library.h"

namespace dprof::inject::cupti {

/// A stream as kernel records name it.
struct Place {
  std::int32_t device = -1;
  std::uint32_t stream = 0;
};

void add_context(CUcontext context);
void remove_context(CUcontext context);

/// -1 if it cannot be told.
std::int32_t device_of(CUcontext context);
/// `stream` may belong to another context than the current one.
Place place_of(CUcontext current, CUstream stream, bool per_thread);

/// Writes a record for each GPU not described yet. It calls the driver, so not from a callback.
void describe_new_devices();

}  // namespace dprof::inject::cupti
