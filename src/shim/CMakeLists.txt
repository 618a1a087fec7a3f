tessel_library(shim model cgroup api exec rt)
tessel_program(tessel-shim libexec/tessel shim)
