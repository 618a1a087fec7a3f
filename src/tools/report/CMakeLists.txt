tessel_library(report model match store PkgConfig::pcre2)
tessel_program(tessel-report libexec/tessel report)
