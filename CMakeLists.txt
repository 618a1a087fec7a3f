cmake_minimum_required(VERSION 3.16)
project(tessel VERSION 0.1.0 LANGUAGES C)

option(TESSEL_TESTS "Build the tests and benchmarks" ON)
option(TESSEL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TESSEL_FUZZ "Build the fuzz targets for libFuzzer; takes clang and TESSEL_SANITIZE" OFF)
option(TESSEL_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# No NDEBUG: assertions stay on in production.
set(CMAKE_C_FLAGS_RELEASE "-O2 -D_FORTIFY_SOURCE=2")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE TESSEL_VERSION="${PROJECT_VERSION}")
add_compile_options(-std=gnu17 -fstack-protector-strong -ffunction-sections -fdata-sections)
add_link_options(-Wl,--as-needed -Wl,--gc-sections)
if(TESSEL_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1)
  add_link_options(-fsanitize=address,undefined)
endif()
if(TESSEL_FUZZ)
  # Unlike gcc, clang objects to NULL + 0, with which loops over empty arrays end.
  add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow -gline-tables-only)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(libevent REQUIRED IMPORTED_TARGET libevent_core)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(smartcols REQUIRED IMPORTED_TARGET smartcols)
pkg_check_modules(ncurses REQUIRED IMPORTED_TARGET ncursesw)
pkg_check_modules(curl REQUIRED IMPORTED_TARGET libcurl)
pkg_check_modules(archive REQUIRED IMPORTED_TARGET libarchive)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)

find_library(TESSEL_STATIC_JANSSON libjansson.a HINTS ${jansson_LIBDIR}
  DOC "With it, the client and the shim are static; set it to OFF to have them not be")

include(cmake/targets.cmake)
foreach(folder base model match sched config api store submit daemon gitlab gpu
    host/cgroup host/exec host/shim host/terminal host/container host/probe host/doctor
    backend/local backend/engine ui/term ui/cli ui/slurm ui/top ui/web
    tools/report tools/simulate tools/owner tools/hook)
  add_subdirectory(src/${folder})
endforeach()

install(DIRECTORY docs examples DESTINATION share/doc/tessel USE_SOURCE_PERMISSIONS)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE DESTINATION share/doc/tessel)
install(DIRECTORY packaging/systemd/ DESTINATION lib/systemd/system)

if(TESSEL_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
