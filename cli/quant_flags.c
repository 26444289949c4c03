#include "cli/flags.h"

const Flag QUANT_FLAGS[] = {{0}};
