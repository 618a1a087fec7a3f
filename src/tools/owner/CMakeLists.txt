tessel_library(owner daemon model exec PkgConfig::libevent)
tessel_program(tessel-owner libexec/tessel owner)
