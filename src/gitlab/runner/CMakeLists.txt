tessel_program(tessel-gitlab libexec/tessel gitlab)
