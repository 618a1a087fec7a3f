tessel_library(api model)
