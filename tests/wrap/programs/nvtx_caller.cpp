// NVTX's push and pop, for the tests' Python programs.

#include "examples/nvtx_client.h"

extern "C" void push(const char* name) {
  example::nvtxRangePushA(name);
}

extern "C" void pop() {
  example::nvtxRangePop();
}
