add_executable(bench-latency latency.c)
target_compile_options(bench-latency PRIVATE ${TESSEL_WARNINGS})
target_link_libraries(bench-latency PRIVATE base)
