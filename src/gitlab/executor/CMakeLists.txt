tessel_program(tessel-ci libexec/tessel gitlab)
