// Whether this process's MPI is being traced. Tracing runs from MPI's initialisation to its
// finalisation, and at most once in a process.
#pragma once

#include "collector/inject/mpi/ledger.h"

namespace dprof::inject::mpi {

/// Names the library that the hooks lead to. False if an earlier one has been used already.
bool await_initialisation(const Library& library);

/// Null unless it is being traced. This is also what notices that MPI has been initialised.
Ledger* current_ledger();

void stop_tracing();

/// Puts in the run that the MPI in `place` is not traced. Only a process's first reason is kept.
void say_untraced(const char* place, const char* reason);

}  // namespace dprof::inject::mpi
