// Finding a port's bindings from the numbers. This is what the files of that search share.
//
// The search goes through the graph one layer at a time, and looks one layer ahead. It computes the
// values there from the keys that it has placed, so drift does not build up and a fault spoils no
// later match. Only the keys near that place in the capture are tried, so the work is linear.
//
//   1. A key that is close to a value, under some layout, is placed there (close.c).
//   2. A faulty tensor is close to nothing. It is the one that the keys after it were computed
//      from: it is placed where going on from it brings those close (far.c).
//   3. A key that is not within rounding of its value stays only if what follows agrees with it.
//      Otherwise it is merely near, as a product before its bias is, and is the engine's own.
//   4. Once two layers agree, the later ones take the same rules, and nothing is computed for them,
//      for as long as both the graph and the capture repeat (layers.c).
//
// Names never decide against numbers. They break ties, and place what nothing follows.
#pragma once

#include "ir/ancestry.h"
#include "ir/outline/sequence.h"
#include "ir/schema/schema.h"
#include "judge/bind/matcher.h"
#include "judge/layout/layout.h"

typedef struct Placement Placement;
typedef VEC(Placement *) Placements;

typedef enum Joining {
    JOIN_RANKS,  // a key, and those of its name and shape on the later ranks, end to end
    JOIN_SUM,    // the sum of its name's keys on some ranks
    JOIN_PIECES, // those keys as one tensor, where they are no equal shards of a value
    JOIN_ADDENDS // its sum with the next key
} Joining;

// What a layout is taken of.
typedef struct Join {
    Joining kind;
    Stack stack;
    struct Source **members;
    int count;
} Join;

typedef VEC(struct Source *) Sources;

// A key that the search may place.
typedef struct Source {
    Claim *claim;
    struct Lane *lane;
    size_t position;   // in that
    int64_t turn;      // the same if the order of execution is known; or else its layer, or NO_TURN
    const char *stem;  // its name without its rank and its numbers
    const Value *hint; // that its name or its module's suggests
    bool is_named_output;
    VEC(Join) joins;      // that begin with it. The first is of ranks, and the last of any addends.
    const Sources *peers; // the keys of its name on all ranks
    Placements uses;
    uint64_t digest;                // once it has been asked for
    unsigned searched_at, grown_at; // by the search's clock
    bool is_waiting;                // another key has just taken its value, and it may be a copy
} Source;

enum { NO_TURN = -1 };

// One rank's keys, in the order of execution or else of their layers.
typedef struct Lane {
    int rank;
    Sources sources;
    size_t first_near;    // keys before it are behind the search
    size_t without_turns; // so many come first, and are always near
    bool follows; // a lower rank has the same keys in the window, and is guessed at in its place
    const struct Lane *stage; // the lowest rank that has its layers, once the search is over
    int64_t period;           // in keys, from one layer to the next; 0 if that is not known
} Lane;

// How sure the search is that a key is a value.
typedef enum Certainty {
    CERTAINTY_UNTESTED,
    CERTAINTY_NEAR, // nothing speaks for or against it, so it can pass but cannot be found wrong
    CERTAINTY_FIRM
} Certainty;

struct Placement {
    const Value *value;
    Source *source;
    size_t join; // among the source's
    Layout layout;
    Cut cut;
    Certainty certainty;
    bool is_measured;
    double distance;  // from our own value, once it is measured
    double priority;  // among candidates, the least first
    bool is_carried;  // from another layer
    const Data *data; // in the value's shape, once the search has gone on from it
    Placement *next;  // a copy, at the same value
};

// What the search knows of a value.
typedef struct PortSite {
    Placement *placed;   // the search goes on from it
    const Value *origin; // the value whose elements it only rearranges, or itself
    bool is_candidate;
    bool is_activation; // it comes from an embedding or a float input, and is no mask or table
    bool is_terminal;   // the graph returns it, and computes nothing from it
    bool is_computed;
    Held *own;       // NULL if it could not be computed
    Wanted *wanted;  // of that,
    Wanted *taken;   // and of what is placed
    Sources refused; // keys that were only near it
    unsigned changed_at, reached_at;
    size_t last_use; // the place of that node
} PortSite;

typedef struct PortSearch {
    Matcher *m;
    Arena *arena;
    VEC(Lane *) lanes;
    bool is_ordered;
    PortSite *sites; // by value id
    Frame frame;
    Tracer tracer;
    Values computed, terminals;
    Map proposals;
    Packing packing;
    int64_t tokens;  // the length of the first input of token ids, or 0
    DType narrowest; // that the capture says that it computed in

    Stretch settling, window; // the nodes of a layer, and with those of the next
    Values values;            // the window's candidates
    size_t keys_ahead, nodes_ahead;
    unsigned clock;
    int spare_trials;
} PortSearch;

static inline PortSite *site_of_value(const PortSearch *s, const Value *value)
{
    return &s->sites[value->id];
}

static inline size_t place_of(const PortSearch *s, const Value *value)
{
    return s->tracer.places[value->id] - 1;
}

static inline const Stack *stack_of(const Placement *p)
{
    return &p->source->joins.items[p->join].stack;
}

static inline Joining joining_of(const Placement *p)
{
    return p->source->joins.items[p->join].kind;
}

static inline const View *view_of(const Source *source)
{
    return source->joins.items[0].stack.views;
}

// As the capture orders them.
static inline int compare_sources(const Source *a, const Source *b)
{
    return a->lane != b->lane ? ORDER_OF(a->lane->rank, b->lane->rank)
                              : ORDER_OF(a->position, b->position);
}

// ---- sources.c

void find_sources(PortSearch *s);
// The keys that the window's values may be. They live in `arena`.
Sources sources_near(const PortSearch *s, Arena *arena);
void leave_sources_behind(PortSearch *s, Stretch done);
// The same for a key, for any other order of its elements, and for that among zeros.
uint64_t digest_in_any_order(Source *source);

// ---- ranks.c

bool can_be_added(const Source *a, const Source *b);
void join_peers(Arena *arena, const Sources *peers);
void find_stages(PortSearch *s);

// ---- reference.c

void reference_open(PortSearch *s);
void reference_close(PortSearch *s);
// Our own value, from what is placed before it; NULL if that cannot be computed.
const Wanted *own_value(PortSearch *s, const Value *value);
// The elements that are placed there.
const Wanted *taken_value(PortSearch *s, const Value *value);
// Forgets what was computed from the value, and marks that as reached at the clock's new time.
void forget_after(PortSearch *s, const Value *value, bool has_changed_much);
void release_before(PortSearch *s, size_t place);

// ---- placements.c

const Layouts *proposals_for(PortSearch *s, const Value *value, const Stack *stack);
bool has_proposals(PortSearch *s, const Value *value, const Source *source);
// Fills in the cut. False if there is none, or the layout is no choice that a port has there.
bool placement_complete(const PortSearch *s, Placement *p);
const Binding *binding_of(const PortSearch *s, Arena *arena, const Placement *p);
// The keys that it reads. NULL after the last.
Source *member_of(const Placement *p, int index);
// If they read one key, whether they may read some of the same elements of it.
bool may_overlap(const Placement *a, const Placement *b);
// One that reads some of the same elements, or NULL. Copies and slices give way to a guess.
Placement *rival_of(const PortSearch *s, const Placement *p, bool is_guess);
// For a guess.
bool has_room(const PortSearch *s, const Source *source);
bool is_used_up(const Source *source);
bool is_copy(const PortSearch *s, const Placement *p);
bool is_as_hinted(const PortSearch *s, const Placement *p);
// The key is its value, or its rows of that, as it stands.
bool is_plain(const Placement *p);
// A slice of a key, at a value that is itself only a slice or a copy of others.
bool is_part_at_a_part(const Placement *p);
void add_placement(PortSearch *s, Placement *p);
// For one that has not been held against the others there. The engine went on from the last.
void add_in_turn(PortSearch *s, Placement *p);
void remove_placement(PortSearch *s, Placement *p);
// Infinite if our own value cannot be computed.
double measured_distance(PortSearch *s, Placement *p);
bool is_within_rounding(PortSearch *s, Placement *p, double roundings);
double rounding_of(const PortSearch *s, const Placement *p);

// ---- close.c

// The nearest of the usual layouts that is free and within `most`. It sets the join too.
bool nearest_layout(PortSearch *s, const Wanted *wanted, Placement *p, double most);
void place_close_keys(PortSearch *s);

// ---- effect.c

// What a change of placements does to the keys that follow.
typedef struct Effect {
    double gain;       // the logarithm of how many times nearer they come, all together
    bool is_decisive;  // one that was off comes within rounding
    bool brings_close; // or at least close
} Effect;

// Of placing all of `added` instead of whatever is in their way. It changes nothing.
Effect effect_of_placing(PortSearch *s, Placements added);
void place_instead(PortSearch *s, Placements added);
// Drops the keys that are only near their values. False if there is none.
bool test_loose_keys(PortSearch *s);

// ---- far.c

// False if no key could be placed.
bool place_a_far_key(PortSearch *s);

// ---- ends.c

void place_outputs(PortSearch *s);
// After the walk: the keys that nothing follows, by their names or their order.
void place_unfollowed_keys(PortSearch *s);

// ---- layers.c

void search_layers(PortSearch *s);

// ---- keys.c

// Enters the placements in the matching.
void enter_placements(PortSearch *s);
