// A stand-in for the driver and for CUPTI, which refuses the counters with the error in $REFUSAL.

#include <cstdlib>

extern "C" {

int cuInit(unsigned /*flags*/) {
  return 0;
}

int cuptiSubscribe() {
  return 0;
}

int cuptiProfilerInitialize(void* /*parameters*/) {
  const char* refusal = std::getenv("REFUSAL");
  return refusal != nullptr ? std::atoi(refusal) : 0;
}
}
