tessel_library(gitlab model exec config api term pipeline PkgConfig::zlib)
tessel_program(tessel-gitlab libexec/tessel gitlab)
