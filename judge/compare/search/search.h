// Pairing a port's tensors with its original's by their numbers, with no graph. This is what the
// files of that search share.
//
//   1. Each tensor of A is linked to the tensors of B that it is close to, under some layout. Only
//      those near the last links are tried, so the work is linear (links.c).
//   2. A link is firm if it is as close as rounding and the drift before it can explain. A faulty
//      tensor is not, nor is any after it, so they are linked as their like in other layers are
//      (trust.c).
//   3. Any other link is only near. That is how a fault looks, but so does a product before its
//      bias, and only a graph could tell which. It is measured, and neither passes nor fails.
//
// Weights have a second step of their own (weights.c).
#pragma once

#include "judge/compare/pairing.h"
#include "judge/layout/layout.h"

typedef struct Link Link;
typedef VEC(Link *) Links;
typedef struct Item Item;
typedef VEC(Item *) Items;

// What a layout is taken of: the ranks' tensors of one name end to end, from this one on; their
// sum; or this one's sum with the next.
typedef enum Union { UNION_RANKS, UNION_SUM, UNION_ADDENDS, UNION_COUNT } Union;

enum { NO_LAYER = -1 };

// A tensor of either side.
struct Item {
    const NamedTensor *tensor;
    int rank;
    size_t place, turn; // on its side, and among those of its rank
    const char *family; // its name without its rank and its layer
    int64_t layer;
    Wanted wanted;
    uint64_t type;   // a digest of its dtype and its shape
    bool is_named;   // a name has paired it, for good
    Item *original;  // the first with the same elements, which is linked in place of all
    bool is_settled; // it has a firm link

    // Of A's only.
    Stack stacks[UNION_COUNT]; // one with no views does not exist
    Item **members[UNION_COUNT];
    int earlier_peers;
    Links links; // that read it
};

// The tensors of one side.
typedef struct Lineup {
    Items items; // rank by rank, in the order of execution or else of their layers
    bool is_ordered;
    Map families; // the Items of each
    Map by_layer; // see item_in_layer
    Item *result; // what the model returned, if a name says so
} Lineup;

struct Link {
    Item *a, *b;
    Union joining;
    Layout layout;
    Cut cut;
    double distance;
    Basis basis;
    bool is_dropped;
};

typedef struct PairSearch {
    Arena *arena;
    Lineup a, b;
    bool is_of_weights;
    Links links;
    VEC(TensorMatch) misshapen; // weights that lack the shape of their like in other layers
    Map layouts;                // by the two types and the number of ranks
    Map seats;                  // see seat_of
} PairSearch;

// What is known of the links to one tensor of B, or to one part of it, that read one rank.
typedef struct Seat {
    const Link *nearest, *firm;
} Seat;

static inline bool is_firm(const Link *link)
{
    return !link->is_dropped && link->basis != BASIS_NEAR;
}

// ---- sides.c

Lineup lineup_of(Arena *arena, const TensorSet *set);
// The one of that layer with the family and the rank of `like`, or NULL.
Item *item_in_layer(const Lineup *side, const Item *like, int64_t layer);
void join_stacks(Arena *arena, Lineup *side);
void find_originals(Arena *arena, Lineup *side);

// ---- links.c

// The tensors that it reads. NULL after the last.
Item *link_member(const Link *link, int index);
Seat *seat_of(PairSearch *s, const Link *link, int rank);
double link_rounding(const Link *link);
// Fills in the cut and the distance. False if there is no cut, or it is no choice that a port has.
bool link_complete(const PairSearch *s, Link *link);
Link *link_add(PairSearch *s, const Link *link);
// Gives the link the nearest of the usual layouts that is within `most`.
bool link_nearest(PairSearch *s, Link *link, double most);
// Links what is not settled yet, as only near.
void find_links(PairSearch *s, double most);

// ---- trust.c

void settle_links(PairSearch *s);
void take_seats(PairSearch *s, const Link *link, const Link *holder);
// Marks what the firm links read. False if none is of floats.
bool mark_settled(PairSearch *s);
// Whether a firm link has some of its elements, on either side.
bool link_is_displaced(PairSearch *s, const Link *link);

// ---- weights.c

// Adds the layouts that interleave the two halves of each head's rows, and those that undo that.
void propose_rotary_rows(Arena *arena, const Shape *shape, Layouts *layouts);
// Finds the links and settles them.
void link_weights(PairSearch *s);
