tessel_library(backend model exec PkgConfig::libevent)
