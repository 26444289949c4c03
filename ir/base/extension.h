// What a file's name says that it holds. Case means nothing, as on Windows and macOS.
#pragma once

#include "ir/base/error.h"

// `extensions` are in lower case, without dots, and have spaces between them.
bool has_extension(const char *path, const char *extensions);
// Whether the name is that of a well-known format which is not text, or not merely text.
bool names_a_binary_format(const char *path);
bool names_a_text_format(const char *path);
// Fails if `path` is named as a well-known format other than those of `written`, since its readers
// would be misled. `advice` says what to do instead.
bool require_fitting_name(const char *path, const char *written, const char *advice, Error *error);
