tessel_library(config model match engine PkgConfig::yaml)
