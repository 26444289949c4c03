// What the files of the matcher share. match.h says how it works.
#pragma once

#include "judge/bind/match.h"
#include "judge/compare/sketch.h"
#include "runtime/interpreter/frame.h"

// A key that no name has placed, with what is known of where it belongs.
typedef struct Claim {
    Key *key;
    const char *path; // of its module, as the capture has it; NULL if it is no module's
    const char *part; // which input or output, or ""
    bool is_input;
    bool has_nodes;        // its module has, in the graph
    bool is_leaf;          // no other key is of a module inside it
    bool is_result;        // the engine returned it
    const Value *home;     // where its module's path puts it
    Way way_home;          // by which that was found
    const Value *result;   // the graph's output that it is, whatever its shape and elements
    struct Claim *leader;  // an earlier one with the same elements, whose fate it shares
    struct Claim *rival;   // the next with the same home
    struct Claim *example; // the same key of the first layer, if neither has a home
    Values inside;         // all that its module computes, in execution order

    Sketch sketch;
    const Value *fit; // the nearest value so far
    double distance;
    bool is_ambiguous;
} Claim;

typedef VEC(Claim *) Results;

typedef struct Matcher {
    Arena scratch;
    Arena *arena;
    Model *model;
    const TensorSet *capture;
    const Backend *backend;
    Map operators;
    Matching found;
    Results results;                // in the order of the engine's outputs
    VEC(Claim) claims;              // in the capture's order
    Shape *shapes;                  // by value id, as the captured inputs make them
    const Sketch **output_sketches; // by value id: of each output that was in doubt
    VEC(Key *) partly_read;         // by the map's bindings
    Map sources;                    // bound.c's index of the capture's keys
    int64_t most_elements;          // that a binding may give
    bool knows_modules;
    Error *error;
} Matcher;

typedef struct MatchOptions {
    bool distrusts_names; // but for inputs', as the capture is of another graph
    const NameMap *map;   // may be NULL
    enum { PORT_PERHAPS, PORT_NO, PORT_YES } port;
} MatchOptions;

// The values of a graph, by what they are called.
typedef struct NameIndex {
    Arena *arena;
    Map by_name, by_label, by_file;
    Value shared; // stands in by_file for a spelling that two names have
} NameIndex;

// A graph's own capture has a few keys at most that no name or module places, and not a tenth.
static inline bool are_many_strays(const TensorSet *capture, size_t strays)
{
    return 10 * strays >= capture->tensors.count;
}

// match.c
Matching match_capture(Arena *arena, Model *model, const TensorSet *capture, MatchOptions options,
                       const Backend *backend);
// `way` is one that finds a value. A value that has a key already gets this one after it.
void matcher_place(Matcher *m, Key *key, const Value *value, Way way);
// Likewise, with no allowance for batch axes.
void matcher_place_as_it_is(Matcher *m, Key *key, const Value *value, Way way);
// After the model has gained parts, where it had `count` values.
void matcher_make_room(Matcher *m, size_t count);
// Has `frame` go on from the key of `value`, if it has one.
void matcher_bind(const Matcher *m, Frame *frame, const Value *value);
void matcher_bind_key(Frame *frame, const Value *value, const Key *key);
// Sets its `shapes`, from the inputs that have keys.
void matcher_find_shapes(Matcher *m);
// How far the sketch of a healthy value may lie from our own.
double matcher_reach(const Matcher *m);
// Whether a tensor of the first shape is one of the second, but for its batch axes.
bool fits_but_for_batch(const Shape *captured, const Shape *wanted);

// map.c: goes first, so that a key's own name cannot take a value that the user gave to another.
bool match_by_map(Matcher *m, const NameMap *map);

// bound.c
// One of the capture's own, or NULL.
Key *matcher_key_called(Matcher *m, const char *name);
// The key, not yet placed, that `binding` makes of the capture's keys by their full names. It has a
// copy of the binding. The keys that it reads become WAY_BOUND, unless they have a way. NULL, with
// the matcher's error, if it cannot be evaluated.
Key *matcher_add_bound(Matcher *m, const Binding *binding);
// Has `found.keys` list those too.
void matcher_list_bound(Matcher *m);

// parts.c
// The same value for the same request, which is `whole` if the subscript takes all of it. The
// model may have more values afterwards, and no frame of it may be open.
const Value *model_add_part(Model *model, const Value *whole, const Subscript *subscript);
bool range_takes_all(AxisRange range);

// names.c
void names_index(NameIndex *names, const Graph *graph);
// By its name, or else its label, which may have its `%`; or else NULL.
Value *value_called(const NameIndex *names, const char *name);
void match_by_names(Matcher *m, MatchOptions options);
// Gives each input that still lacks a key the one claim that can be it.
void match_inputs(Matcher *m);

// modules.c
void claim_parse(Matcher *m, Claim *claim);
void find_homes(Matcher *m);
// The length of the longest path that both are in.
size_t shared_length(const char *a, const char *b);

// results.c
void mark_results(Matcher *m);
// As many as the graph has outputs are those outputs, in order, whatever they hold.
void pair_results(Matcher *m);
// Whether only their elements can say which of them are the graph's outputs.
bool results_need_numbers(Matcher *m);
// After all other claims.
void place_results(Matcher *m);

// leftovers.c
void find_leaders(Matcher *m);
// Says why a module's output that has no value needs none.
void explain_the_rest(Matcher *m);

// content.c: places the claims, at their homes unless their elements say otherwise.
void match_by_content(Matcher *m);

// port/port.c
bool is_port(Matcher *m);
// False if no key is any value. The matcher is then of no further use.
bool match_port(Matcher *m);
