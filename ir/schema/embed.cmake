# Writes the C file that holds the operators' tables, and names it in IRLENS_SCHEMAS.

set(schemas "#include \"ir/schema/table.h\"\n")
foreach(table onnx aten families)
  set(file ${CMAKE_CURRENT_LIST_DIR}/${table}.txt)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} bytes HEX)
  string(REGEX REPLACE ".." "0x\\0," bytes ${bytes})
  string(TOUPPER ${table} name)
  string(APPEND schemas "const char ${name}_SCHEMAS[] = {${bytes}0};\n")
endforeach()
set(IRLENS_SCHEMAS ${PROJECT_BINARY_DIR}/schemas.c)
file(CONFIGURE OUTPUT ${IRLENS_SCHEMAS} CONTENT "${schemas}")
