#include "cli/flags.h"

const Flag PICTURE_FLAGS[] = {{0}};
