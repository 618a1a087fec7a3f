tessel_library(doctor cgroup)
tessel_program(tessel-doctor libexec/tessel doctor)
