tessel_library(match model PkgConfig::pcre2)
