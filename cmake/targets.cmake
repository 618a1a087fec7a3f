# How the folders of src/ become libraries and programs.

set(TESSEL_WARNINGS -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes)
if(TESSEL_WERROR)
  list(APPEND TESSEL_WARNINGS -Werror)
endif()

# tessel_library(NAME LINK...): every C file beneath this folder but main.c.
# The links are also the only folders that it may include; scripts/check_layers.py reads them.
function(tessel_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${name} PRIVATE ${TESSEL_WARNINGS})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

# tessel_program(NAME FOLDER [LIBRARY]): this folder's main.c. The build tree and an install
# prefix have the same shape, so programs find each other by relative path in both.
function(tessel_program name folder)
  add_executable(${name} main.c)
  target_compile_options(${name} PRIVATE ${TESSEL_WARNINGS})
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  install(TARGETS ${name} RUNTIME DESTINATION ${folder})
endfunction()

# tessel_embed_text(TARGET SYMBOL FILE): gives the target `const char SYMBOL[]`, the file's text.
function(tessel_embed_text target symbol file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes ${hex})
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
  file(GENERATE OUTPUT ${source} CONTENT "const char ${symbol}[] = \"${bytes}\";\n")
  target_sources(${target} PRIVATE ${source})
endfunction()

# tessel_link_quick(PROGRAM LIBRARY...): for those that start or fork for every job, where loading
# shared libraries costs more than all their work. The C library cannot look up users in a static
# program, so these must never try.
function(tessel_link_quick program)
  if(TESSEL_SANITIZE OR NOT TESSEL_STATIC_JANSSON)
    target_link_libraries(${program} PRIVATE ${ARGN})
    return()
  endif()
  foreach(library ${ARGN})
    target_link_libraries(${program} PRIVATE $<TARGET_FILE:${library}>)
    add_dependencies(${program} ${library})
  endforeach()
  target_link_libraries(${program} PRIVATE ${TESSEL_STATIC_JANSSON} m rt)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/src ${jansson_INCLUDE_DIRS})
  target_link_options(${program} PRIVATE -static LINKER:--undefined=abort)
  foreach(function getpwuid getpwnam getgrouplist)
    target_link_options(${program} PRIVATE LINKER:--wrap=${function},--defsym=__wrap_${function}=abort)
  endforeach()
endfunction()
