tessel_library(shim model api exec)
tessel_program(tessel-shim libexec/tessel shim)
