tessel_library(hook model exec)
tessel_program(tessel-hook libexec/tessel hook)
