#include "cli/flags.h"

const Flag COMPARE_FLAGS[] = {{0}};
