tessel_library(backend model cgroup exec PkgConfig::libevent)
