// Which files have been read, and the state that each was in.
//
// A mapped file shows every later write to it, so a result that rests on one is only good if the
// file is still as it was when the result is given. A thread says where its readings are to be
// noted, and file_map and output_commit do the rest.
#pragma once

#include "ir/base/error.h"
#include "ir/base/map.h"

#include <sys/stat.h>

typedef struct Reading {
    const char *path; // absolute
    struct stat status;
    bool may_be_replaced; // another file may take its name, as what we have of it is whole
} Reading;

// Zero-initialise one to make it. The owner frees `arena`.
typedef struct Readings {
    Arena arena;
    VEC(Reading *) files;
    Map by_identity; // the latest of each device and inode
} Readings;

// For this thread, until the next call. NULL notes nothing. Returns what was in use before.
Readings *readings_note_in(Readings *readings);
void readings_note(const char *path, const struct stat *status);
// Notes again what an earlier piece of work read, and this one goes on to use.
void readings_carry_on(const Readings *earlier);
// Whether the file has been read, under any name.
bool readings_include(const char *path);
// We are about to replace this file ourselves.
void readings_excuse(const char *path);
// Fails if a file has changed since it was read. One that was removed has not.
bool readings_hold(Error *error);
