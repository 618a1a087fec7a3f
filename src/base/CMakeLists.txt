tessel_library(base PkgConfig::jansson m)
