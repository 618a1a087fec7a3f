tessel_library(pipeline model exec PkgConfig::curl)
