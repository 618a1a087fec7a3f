tessel_library(simulate model sched term)
tessel_program(tessel-simulate libexec/tessel simulate)
