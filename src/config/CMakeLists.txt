tessel_library(config model match PkgConfig::yaml)
