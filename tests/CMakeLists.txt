include(GoogleTest)
dprof_add_folders()

if(DPROF_SANITIZE MATCHES address AND MPI_FOUND)
  foreach(program dprof-mpi late_rank)
    target_sources(${program} PRIVATE support/mpi_leaks.c)
  endforeach()
endif()
