tessel_library(ci model exec pipeline PkgConfig::archive PkgConfig::zlib)
tessel_program(tessel-ci libexec/tessel ci)
