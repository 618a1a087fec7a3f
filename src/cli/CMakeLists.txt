tessel_library(cli model api exec term)
tessel_program(tessel bin cli)
