// A solver's serial build, with stubs of its own for the MPI calls that it makes.

extern "C" {

[[gnu::noinline]] int MPI_Allreduce(const int* send, int* receive, int count, int type,
                                    int operation, int comm) {
  *receive = *send + count + type + operation + comm;
  return 0;
}

int MPI_Initialized(int* flag) {
  *flag = 1;
  return 0;
}

int solve() {
  const int own = 32;
  int sum = 0;
  MPI_Allreduce(&own, &sum, 1, 2, 3, 4);
  return sum;
}
}
