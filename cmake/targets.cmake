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

# tessel_program(NAME FOLDER LIBRARY): this folder's main.c. The build tree and an install
# prefix have the same shape, so programs find each other by relative path in both.
function(tessel_program name folder library)
  add_executable(${name} main.c)
  target_compile_options(${name} PRIVATE ${TESSEL_WARNINGS})
  target_link_libraries(${name} PRIVATE ${library})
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
