tessel_library(top model api term PkgConfig::ncurses)
tessel_program(tessel-top libexec/tessel top)
