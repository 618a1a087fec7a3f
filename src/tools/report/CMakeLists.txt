tessel_library(report model store)
tessel_program(tessel-report libexec/tessel report)
