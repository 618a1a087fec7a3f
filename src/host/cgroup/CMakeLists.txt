tessel_library(cgroup base)
