// What the parts of the search share.
#pragma once

#include "judge/ties/attempt.h"

#define WORK_OF_A_STAGE 3e8 // in elements: about a second
// So many attempts are made whatever they cost. They find the owners among a million choices.
enum { FEWEST_ATTEMPTS = 40 };

typedef struct Element {
    bool fits_own;  // with the own answers
    bool fits;      // with the orders in hand
    bool has_fit;   // in any attempt, allowed or not
    bool has_moved; // by more than its σ, in an allowed attempt
    bool is_refuted;
} Element;

typedef struct Searcher {
    Attempts attempts;
    Eval eval; // owns what is as large as the value
    const View *observed;
    int64_t count;
    double threshold;           // of an element's score
    bool has_orders, has_steps; // a selection is as an order
    bool is_float, fits_as_it_is;
    Element *elements;
    // Each element as it last fitted, or else as in the first attempt. NULL if the last attempt's
    // result is to be the answer.
    Tensor *result;
    Cell *exact, *variance; // its cells
} Searcher;

// fits.c. Each is about the last attempt.
bool can_afford(const Searcher *s, double attempts);
bool is_decided_at(const Searcher *s, int64_t i);
// Whether element `i` fits the observed one at `place`.
bool fits_place(const Searcher *s, int64_t i, int64_t place);
bool fits_at(const Searcher *s, int64_t i);
bool has_moved_at(const Searcher *s, int64_t i);
// Puts the element in the result.
void keep_element(Searcher *s, int64_t i);
void note_attempt(Searcher *s, bool is_allowed);
// Whether the value fits with these orders, and its steps at their own answers or the next ones.
bool try_orders(Searcher *s, Answering orders, int64_t number);
bool all_fit(const Searcher *s);

// owners.c
// Gives each site its owners. False if that costs too much, or no misfit has only one.
bool find_all_owners(Searcher *s);
// Guesses that each choice owns the element in its own place. False unless the counts allow it.
bool guess_owners_in_place(Searcher *s);
bool has_one_owner_at_most(const Searcher *s, int64_t i);

// wishes.c. Each that returns true has filled in the sites' wishes, unless it says otherwise.
bool wishes_by_slices(Searcher *s);
// These two need the owners. The second takes in one attempt of a sweep, which starts with no
// wishes, and returns whether a choice could have wished for two options.
bool wishes_for_observed(Searcher *s);
bool note_wishes(Searcher *s, TieSite *site);
// Whether some rows of the value fit one random order and others another, and all fit together.
bool try_row_by_row(Searcher *s);
