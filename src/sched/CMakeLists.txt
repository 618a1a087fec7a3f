tessel_library(sched model match)
