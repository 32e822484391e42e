dprof_library(http USES dprof::httplib Threads::Threads)
