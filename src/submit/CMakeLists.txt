tessel_library(submit model exec)
