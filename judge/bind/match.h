// The bind stage: pairing the keys of a capture with the values of a graph.
//
// The surest evidence goes first: the user's map, then names, then the paths of modules with the
// shapes of what leaves them, and last the elements. Elements are computed only for the values that
// the rest leaves in doubt, so the model is not run a second time.
//
// Nothing is matched by a part of its name, and nothing is guessed between two values. A key that
// only its elements have placed can pass, but cannot be found wrong. Every key ends with a Way,
// which says how it found its value or why it needs none.
#pragma once

#include "ir/binding.h"
#include "ir/tensorio/capture_keys.h"
#include "ir/tensorio/name_map.h"
#include "ir/tensorio/tensor_set.h"
#include "ir/walk.h"
#include "judge/layout/arrangement.h"
#include "runtime/kernels/backend.h"

// How a key found its value; or, from PASS_THROUGH on, why it needs none of its own.
#define WAYS(X)                     \
    X(NONE, "unmatched")            \
    X(NAME, "name")                 \
    X(LABEL, "label")               \
    X(MODULE, "module")             \
    X(FILE, "file")                 \
    X(MAP, "map")                   \
    X(PLACE, "place")               \
    X(CONTENT, "content")           \
    X(LAYOUT, "layout")             \
    X(PASS_THROUGH, "pass-through") \
    X(FOLDED, "folded")             \
    X(FUSED, "fused")               \
    X(DEAD, "dead")                 \
    X(UNSPECIFIED, "unspecified")   \
    X(UNDISTURBED, "undisturbed")   \
    X(BOUND, "bound")               \
    X(OWN, "own")

#define X(id, name) WAY_##id,
typedef enum Way { WAYS(X) WAY_COUNT } Way;
#undef X

// Whether a key's elements are near those of the value of its name.
typedef enum NameTest { NAME_UNTESTED, NAME_BORNE_OUT, NAME_BELIED } NameTest;

// A tensor of the capture, or what a binding makes of some. That one's name is the binding's text.
typedef struct Key {
    const char *name;
    const Data *data;     // reshaped, where matching has allowed for its batch axes
    const Data *stored;   // before that
    const Data *variance; // packed; of the error that a binding's sum adds to each element, or NULL
    const NameRule *rule; // of the user's map, that has its binding or its new name; or NULL
    const Binding *binding; // that gives it, of the capture's keys by their full names; or NULL
    unsigned arrangements;  // if irlens found that binding
    double share_read;      // of its elements, by bindings
    bool is_borne_out;      // only its elements placed it, but what follows agrees with that
    Way way;
    const Value *value;  // NULL unless its way finds one, or that of its recorded twin does
    const char *renamed; // by the user's map, or NULL
    const char *module;  // in the graph's terms, if it is a module's input or output
    // A key with other elements that stands for the same value, as when a module changes what its
    // last child returns.
    const struct Key *next;
    VEC(const struct Key *) copies; // later ones for that value with the very same elements
    const struct Key *twin;         // of an undisturbed run's: the recorded run's
    NameTest name_test;
    // The engine computed something on its way to the value that this graph does not, as a
    // convolution is before the norm that has been folded into it.
    bool follows_folded_work;
    bool is_of_port; // whose engine may make its own tables, where the graph has a weight
} Key;

// It lives in the arena that it was made in, and points into the model and the capture.
typedef struct Matching {
    VEC(Key *) keys;      // as in the capture
    const Key **by_value; // by id: the key to judge, or NULL
    size_t value_count;   // of the model at the time, as a later step may add parts to it
    size_t counts[WAY_COUNT];
    bool has_belied_name;
    bool is_port;          // so its keys were placed by their numbers
    const char *mismatch;  // if set, why the capture cannot be of this model
    const char *map_error; // if set, the map cannot be applied, and nothing is matched
} Matching;

// Whatever must be computed is computed on `backend`. `map` may be NULL.
Matching bind_capture(Arena *arena, Model *model, const TensorSet *capture, const NameMap *map,
                      const Backend *backend);
// The value that it is a part of, as `logits[:, -1]` is; or NULL. A part that passes says nothing
// of the rest.
const Value *whole_of_part(const Value *value);
// Whether it is such a part with all of the last tokens, which is all that engines compute of
// logits.
bool is_last_rows(const Value *value);
// Gives `inputs` each of the graph's inputs under the graph's name, where it has it under a key
// that matching would take for that.
void match_given_inputs(const Model *model, TensorSet *inputs);
// Those that the graph computes and returns, each once.
Values outputs_without_key(Arena *arena, const Model *model, const Matching *matching);
// The names in the JSON list that the capture's metadata has under `key`, in its order.
Map names_listed(Arena *arena, const TensorSet *capture, const char *key);
const char *way_name(Way way);
// What a map has on the right for a key that needs no value, such as `(own)`; or NULL if it cannot
// say that.
const char *target_of_way(Arena *arena, Way way);
// The operand whose elements the node only moves, or NULL.
const Value *moved_by(const Node *node);
// With a leading axis of size 1 added or dropped, if that gives it the shape.
const Data *with_batch_axis_as_in(Arena *arena, const Data *data, const Shape *wanted);

static inline const char *key_meant(const Key *key)
{
    return key->renamed ? key->renamed : key->name;
}

// `shape` has as many elements as the key.
static inline View key_variance(const Key *key, const Shape *shape)
{
    return view_packed(key->variance->view.base, DTYPE_F64, shape);
}

// Shares are quotients, so those of a whole tensor may add up to a little under 1.
static inline bool is_read_in_part(const Key *key)
{
    return key->way == WAY_BOUND && key->share_read < 1 - 1e-13;
}

static inline bool is_placed_by_elements(const Key *key)
{
    return key->way == WAY_CONTENT || key->way == WAY_LAYOUT;
}

// It can pass, but if it fails it may just be another value.
static inline bool is_only_near(const Key *key)
{
    return is_placed_by_elements(key) && !key->is_borne_out;
}

static inline bool way_finds_value(Way way)
{
    return way != WAY_NONE && way < WAY_PASS_THROUGH;
}
