tessel_library(local model cgroup exec PkgConfig::libevent)
