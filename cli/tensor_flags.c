#include "cli/flags.h"

const Flag TENSOR_FLAGS[] = {{0}};
