tessel_library(store model PkgConfig::sqlite)
