tessel_library(terminal exec)
tessel_program(tessel-terminal libexec/tessel terminal)
