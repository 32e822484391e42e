// Stands in for `cupti/` in a build without the CUDA toolkit, so that a process that uses a GPU is
// reported as not collected instead of as idle.

#include "collector/inject/api.h"

DPROF_EXPORT int InitializeInjection() {
  dprof_source("cuda", "this dprof was built without the CUDA toolkit; build it again with one");
  return 1;
}
