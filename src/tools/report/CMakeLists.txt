tessel_library(report model match store)
tessel_program(tessel-report libexec/tessel report)
