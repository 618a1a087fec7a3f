tessel_library(simulate model match sched term api config probe)
tessel_program(tessel-simulate libexec/tessel simulate)
