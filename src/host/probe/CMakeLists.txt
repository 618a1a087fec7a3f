tessel_library(probe model cgroup PkgConfig::hwloc ${CMAKE_DL_LIBS} pthread)
tessel_program(tessel-probe libexec/tessel probe)
