// A bitmap font of printable ASCII. Any other byte is a question mark.
#pragma once

#include <stdbool.h>

// In dots. The rows below a capital are for descenders.
enum { GLYPH_WIDTH = 5, GLYPH_HEIGHT = 9, CAPITAL_HEIGHT = 7, GLYPH_ADVANCE = 6 };

// False outside the glyph.
bool glyph_has_dot(char c, int x, int y);
