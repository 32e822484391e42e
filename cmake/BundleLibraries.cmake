# Run while installing: copies the shared libraries that `programs` need into `destination`.
# The C library stays the machine's own, and so does a C++ library that came with it. MPI, NCCL and
# CUPTI are never among them, since dprof uses whichever the job has loaded.

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs}
  RESOLVED_DEPENDENCIES_VAR libraries
  CONFLICTING_DEPENDENCIES_PREFIX conflicting
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv|util)\\.so"
  POST_EXCLUDE_REGEXES "^(/usr)?/lib.*/lib(stdc\\+\\+|gcc_s)\\.so")
foreach(name IN LISTS conflicting_FILENAMES)
  list(GET conflicting_${name} 0 first)
  list(APPEND libraries ${first})
endforeach()
file(INSTALL ${libraries} DESTINATION "${CMAKE_INSTALL_PREFIX}/${destination}"
  TYPE SHARED_LIBRARY FOLLOW_SYMLINK_CHAIN)
