# Writes the C file that defines what assets.h declares, and names it in IRLENS_PAGE_ASSETS.

# Adds to `assets` the files after `name`, joined, with the digest that the page's policy needs.
function(embed name)
  set(text "")
  foreach(file ${ARGN})
    file(READ ${CMAKE_CURRENT_LIST_DIR}/${file} part)
    string(APPEND text "${part}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/${file})
  endforeach()
  string(HEX "${text}" bytes)
  string(SHA256 digest "${text}")
  string(REGEX REPLACE ".." "0x\\0," bytes ${bytes})
  string(REGEX REPLACE ".." "0x\\0," digest ${digest})
  set(assets "${assets}const Asset ${name} = {(const unsigned char[]){${bytes}0}, {${digest}}};\n"
      PARENT_SCOPE)
endfunction()

set(assets "#include \"report/page/assets.h\"\n")
embed(PAGE_TEMPLATE page.html)
embed(PAGE_STYLE page.css)
embed(PAGE_SCRIPT report.js plot.js portrait.js graph.js detail.js listing.js page.js)
set(IRLENS_PAGE_ASSETS ${PROJECT_BINARY_DIR}/page_assets.c)
file(CONFIGURE OUTPUT ${IRLENS_PAGE_ASSETS} CONTENT "${assets}")
