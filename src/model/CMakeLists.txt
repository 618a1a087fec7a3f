tessel_library(model base)
