// The trail of one value through a history: back through its renames to where it was made, and on
// into whatever replaced it.
#pragma once

#include "judge/history/history.h"

typedef enum EventKind {
    EVENT_PRESENT, // in the first dump
    EVENT_MADE,
    EVENT_RENAMED, // and nothing else
    EVENT_CHANGED, // its node, its type, or a weight that it reads
    EVENT_REPLACED,
    EVENT_REMOVED
} EventKind;

typedef struct EventSide {
    const char *name, *label; // NULL where the value is not
    VEC(const char *) lines;  // of IR text, safe to show
} EventSide;

typedef struct Event {
    EventKind kind;
    const Step *step;
    const char *text; // the change that it is part of, or NULL
    EventSide a, b;
} Event;

// It lives in its history's arena.
typedef struct Trail {
    const char *name; // as it was asked for
    VEC(Event) events;
} Trail;

// Walks the history in place of history_walk. `name` is a value's name or label in any dump, and
// the first dump that has it says which value is meant.
bool history_follow(History *history, const char *name, Trail *trail, Error *error);

const char *event_kind_name(EventKind kind);
// Whether its pass did more than rename the value.
bool event_is_change(const Event *event);
size_t trail_change_count(const Trail *trail);
