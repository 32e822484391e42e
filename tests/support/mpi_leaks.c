// Linked into sanitized programs that call MPI. Open MPI leaks from modules that it has unloaded by
// then, so no suppression can name them.
int __lsan_is_turned_off(void) {
  return 1;
}
