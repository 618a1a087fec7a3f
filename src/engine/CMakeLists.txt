tessel_library(engine model match)
tessel_program(tessel-engine libexec/tessel engine)
