dprof_add_folders()
