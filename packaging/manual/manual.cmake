# The man page and the completions, made from the program's tables into the build's manual/.
add_executable(describe ${CMAKE_CURRENT_LIST_DIR}/describe.c)
target_link_libraries(describe PRIVATE irlens_cli)

set(manual ${PROJECT_BINARY_DIR}/manual)
file(MAKE_DIRECTORY ${manual})
foreach(name irlens.1 irlens.bash irlens.zsh irlens.fish)
  set(template ${CMAKE_CURRENT_LIST_DIR}/${name})
  add_custom_command(OUTPUT ${manual}/${name} COMMAND describe ${template} ${manual}/${name}
    DEPENDS describe ${template} VERBATIM)
  list(APPEND manual_files ${manual}/${name})
endforeach()
add_custom_target(manual ALL DEPENDS ${manual_files})
