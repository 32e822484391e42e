include(GoogleTest)
dprof_add_folders()
