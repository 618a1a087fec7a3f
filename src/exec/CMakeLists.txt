tessel_library(exec model)
