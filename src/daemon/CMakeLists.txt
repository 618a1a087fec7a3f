tessel_library(daemon model cgroup sched config api store probe exec backend PkgConfig::libevent)
tessel_program(tesseld libexec/tessel daemon)
