# fake_nvml(FOLDER DEFINITION...): a build of the stand-in, as FOLDER/libnvidia-ml.so.1.
function(fake_nvml folder)
  add_library(fake-${folder} MODULE nvml.c nvml_conf.c)
  target_compile_definitions(fake-${folder} PRIVATE ${ARGN})
  target_compile_options(fake-${folder} PRIVATE ${TESSEL_WARNINGS} -Wno-missing-prototypes)
  target_link_libraries(fake-${folder} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(fake-${folder} PROPERTIES
    OUTPUT_NAME nvidia-ml
    SUFFIX .so.1
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
endfunction()

fake_nvml(nvml)
fake_nvml(nvml-without-pci WITHOUT_PCI)
fake_nvml(nvml-without-uuid WITHOUT_UUID)
fake_nvml(nvml-without-processes WITHOUT_PROCESSES)

if(TARGET test_probe_hardware)
  add_dependencies(test_probe_hardware
    tessel-probe fake-nvml fake-nvml-without-pci fake-nvml-without-uuid)
endif()

foreach(name clock sync)
  add_library(fake-${name} MODULE ${name}.c)
  target_compile_options(fake-${name} PRIVATE ${TESSEL_WARNINGS} -fno-sanitize=all)
endforeach()
