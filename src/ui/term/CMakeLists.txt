tessel_library(term base model PkgConfig::smartcols)
