tessel_library(term base PkgConfig::smartcols)
