tessel_library(engine model match exec)
tessel_program(tessel-engine libexec/tessel engine)
