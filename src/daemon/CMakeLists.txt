tessel_library(daemon model cgroup sched config api store report probe exec backend engine match
  PkgConfig::libevent)
tessel_program(tesseld libexec/tessel daemon)
