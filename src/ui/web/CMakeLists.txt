pkg_check_modules(evhttp REQUIRED IMPORTED_TARGET libevent_extra)
find_file(TESSEL_CHART_JS NAMES chart.min.js chart.umd.js REQUIRED
  PATHS /usr/share/javascript/chart.js /usr/share/nodejs/chart.js/dist
  DOC "Chart.js 3 or 4 as one file; Debian's libjs-chart.js has it")

tessel_library(web api term PkgConfig::libevent PkgConfig::evhttp)
tessel_program(tessel-web libexec/tessel web)

# The page is part of the program, which so needs no access to files.
file(GLOB page CONFIGURE_DEPENDS page/*.html page/*.css page/*.js page/*.svg)
set(assets "ASSET(chart_min_js, \"chart.min.js\", \"${TESSEL_CHART_JS}\")\n")
foreach(path ${page})
  get_filename_component(name ${path} NAME)
  string(MAKE_C_IDENTIFIER ${name} symbol)
  string(APPEND assets "ASSET(${symbol}, \"${name}\", \"${path}\")\n")
endforeach()
file(GENERATE OUTPUT assets.inc CONTENT "${assets}")
set_source_files_properties(site.c PROPERTIES OBJECT_DEPENDS "${page};${TESSEL_CHART_JS}")
target_include_directories(web PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
