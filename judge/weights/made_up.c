// Lending elements to two graphs: list the originals that their recipes name, settle those that
// only one graph has, and evaluate each recipe. Whatever is copied on the way is kept in the store,
// so a weight that several dumps have is made once.
#include "judge/weights/originals.h"

#include "ir/diff/digest.h"
#include "ir/walk.h"
#include "judge/bind/binding.h"
#include "runtime/inputs.h"

#include <assert.h>

typedef struct MetaWeight {
    Value *value;
    const char *recipe;
} MetaWeight;

typedef struct Lender {
    WeightLoan *loan;
    Arena scratch;
    VEC(MetaWeight) weights;
    Map originals;    // by their recipes
    bool b_has_other; // it has real weights that A lacks, which may stand for those that A lost
} Lender;

static const char NOT_DRAWN[] =
    "it is on the meta device, and elements of its type cannot be made up",
                  UNRELATED[] = "it is on the meta device, and nothing says how it is related to "
                                "the other graph's weights; dump_graph records that";

static void lend(WeightLoan *loan, Value *weight, const Data *data)
{
    PUSH(loan->arena, loan->lent, ((LentWeight){weight, weight->data}));
    weight->data = arena_copy(loan->arena, data, sizeof *data);
}

static const Data *as_dtype_of(Arena *arena, const Data *data, const Value *weight)
{
    DType from = data->view.dtype, to = weight->data->view.dtype;
    if (from == to)
        return data;
    return dtype_is_float(from) && dtype_is_float(to) ? data_copy(arena, &data->view, to) : NULL;
}

static Map weights_by_label(Arena *arena, const Model *model)
{
    Map weights = {0};
    EACH_GRAPH (graph, model)
        EACH (weight, graph->weights)
            map_put(arena, &weights, (*weight)->label, *weight);
    return weights;
}

// One graph may be the other with its checkpoint loaded.
static void borrow_from_namesakes(Lender *l, const Map *takers, const Map *givers)
{
    EACH (entry, *takers) {
        Value *weight = entry->value;
        const Value *namesake = map_get(givers, entry->key);
        if (!weight->data->is_meta || !namesake || !namesake->data->view.base ||
            !shapes_equal(&weight->data->view.shape, &namesake->data->view.shape))
            continue;
        const Data *data = as_dtype_of(l->loan->arena, namesake->data, weight);
        if (data)
            lend(l->loan, weight, &(Data){data->view});
        l->loan->made_up.counts.borrowed += data != NULL;
    }
}

static Original *original_of(Lender *l, const Binding *key)
{
    const char *recipe = recipe_of_original(&l->scratch, key->key, &key->numbers);
    Original *original = map_get_or_new(&l->scratch, &l->originals, recipe, sizeof *original);
    if (!original->recipe)
        *original = (Original){key->key, recipe, key->numbers};
    return original;
}

static void list_originals(Lender *l, Model *model, const Map *weights, bool is_b)
{
    const WeightUse *uses = NULL;
    EACH (entry, *weights) {
        Value *weight = entry->value;
        const char *recipe = weight_recipe(&l->scratch, weight);
        ParsedBinding parsed;
        if (!recipe || !binding_parse(&l->scratch, recipe, &parsed, &(Error){0}))
            continue;
        uses = uses ? uses : weight_uses(&l->scratch, model);
        WeightUse use = uses[weight->id];
        if (use.first)
            PUSH(&l->scratch, l->weights, ((MetaWeight){weight, recipe}));
        EACH (key, parsed.keys) {
            Original *original = original_of(l, *key);
            original->is_in_a |= !is_b;
            original->is_read_by_b |= is_b && use.first;
            if (!original->weight || !original->use.first) {
                original->model = model;
                original->weight = weight;
                original->use = use;
                // A batch norm's statistics are buffers too, but any will do.
                original->is_table = weight->data->is_buffer && !strstr(original->name, "running_");
            } else if (original->use.role == ROLE_UNKNOWN) {
                original->use = (WeightUse){use.role, use.fan_in, original->use.first};
            }
        }
    }
}

static void guess_the_rest(Lender *l)
{
    Originals lost = {0}, gained = {0};
    EACH (entry, l->originals) {
        Original *original = entry->value;
        if (!shape_is_static(&original->shape) || !shape_validate(&original->shape, &(Error){0}))
            continue;
        if (original->is_in_a && !original->is_read_by_b && original->use.first)
            PUSH(&l->scratch, lost, original);
        if (!original->is_in_a && original->is_read_by_b &&
            !starts_with(original->name, COMPUTED_PREFIX))
            PUSH(&l->scratch, gained, original);
    }
    guess_recipes(&l->scratch, lost, gained, l->loan->guess);
}

static const Data *make(Lender *l, const char *recipe, const Value *weight, const char **absence);

static const Data *elements_of(Lender *l, Original *original, const char **absence)
{
    if (original->data)
        return original->data;
    if (original->guessed && l->loan->guess == GUESS_NOTHING) {
        *absence = arena_format(
            l->loan->arena,
            "nothing recorded how it was made, and the graphs differ under each guess, such as %s",
            original->guessed);
    } else if (original->guessed) {
        AssumedRecipe assumed = {original->weight, arena_string(l->loan->arena, original->guessed)};
        original->data = make(l, original->guessed, original->weight, absence);
        if (original->data)
            PUSH(l->loan->arena, l->loan->made_up.assumed, assumed);
    } else if (!original->is_read_by_b && original->is_table) {
        *absence = "it is a buffer on the meta device, and the other graph may have worked in what "
                   "it holds";
    } else if (!original->is_in_a || (!original->is_read_by_b && l->b_has_other)) {
        *absence = UNRELATED;
    } else {
        original->data = original_draw(l->loan, original);
        l->loan->made_up.counts.drawn += original->data != NULL;
        *absence = NOT_DRAWN;
    }
    return original->data;
}

// The keys of a recipe are read in the order of its text. Two may have one name and two shapes.
typedef struct Ingredients {
    const Data **next;
} Ingredients;

static const Data *read_next(void *ingredients, const char *key, Error *error)
{
    (void)key, (void)error;
    return *((Ingredients *)ingredients)->next++;
}

// Whatever is in the store stays where it is, so where its elements lie says which they are.
static uint64_t view_identity(const View *view)
{
    uint64_t identity = digest_mix((uintptr_t)view->base, (uint64_t)view->offset);
    for (int axis = 0; axis < view->shape.rank; axis++)
        identity = digest_mix(identity, (uint64_t)view->strides[axis]);
    return identity;
}

// NULL, with the reason, if it cannot be made.
static const Data *make(Lender *l, const char *recipe, const Value *weight, const char **absence)
{
    WeightStore *store = l->loan->store;
    const View *wanted = &weight->data->view;
    Error problem = {0};
    ParsedBinding parsed;
    *absence = UNRELATED;
    if (!binding_parse(&l->scratch, recipe, &parsed, &problem))
        return NULL;
    VEC(const Data *) parts = {0};
    uint64_t identity = digest_mix(string_digest(recipe), wanted->dtype);
    EACH (key, parsed.keys) {
        const Data *part = elements_of(l, original_of(l, *key), absence);
        if (!part)
            return NULL;
        identity = digest_mix(identity, view_identity(&part->view));
        PUSH(&l->scratch, parts, part);
    }
    const Data **made = map_get_or_new_at(&store->arena, &store->made, identity, sizeof *made);
    assert(parts.items); // every binding has a key
    BoundTensor bound = {parts.items[0]};
    KeyReader reader = {read_next, NULL, &(Ingredients){parts.items}, MAX_GENERATED_ELEMENTS};
    if (!*made && (parsed.root->kind == BINDING_KEY ||
                   binding_evaluate(&store->arena, parsed.root, reader, &bound, &problem)))
        *made = as_dtype_of(&store->arena, bound.data, weight);
    if (*made && shapes_equal(&(*made)->view.shape, &wanted->shape))
        return *made;
    *absence = arena_format(l->loan->arena, "its recipe does not give it: %s",
                            problem.failed ? problem.text : "the type is another");
    return NULL;
}

// A scalar or a shape that a pass adds is no weight of the checkpoint.
static bool has_other_real_weights(const Map *of_b, const Map *of_a)
{
    EACH (entry, *of_b) {
        const Value *weight = entry->value, *namesake = map_get(of_a, entry->key);
        const View *view = &weight->data->view;
        if (view->base && dtype_is_float(view->dtype) && shape_count(&view->shape) > 1 &&
            !(namesake && namesake->data->view.base))
            return true;
    }
    return false;
}

void weights_lend(WeightLoan *loan, Model *a, Model *b)
{
    Lender l = {loan};
    Map of_a = weights_by_label(&l.scratch, a), of_b = weights_by_label(&l.scratch, b);
    borrow_from_namesakes(&l, &of_a, &of_b);
    borrow_from_namesakes(&l, &of_b, &of_a);
    l.b_has_other = has_other_real_weights(&of_b, &of_a);
    list_originals(&l, a, &of_a, false);
    list_originals(&l, b, &of_b, true);
    guess_the_rest(&l);
    EACH (weight, l.weights) {
        const char *absence = NULL;
        const Data *data = make(&l, weight->recipe, weight->value, &absence);
        View layout = weight->value->data->view;
        lend(loan, weight->value, data ? data : &(Data){layout, absence});
    }
    loan->made_up.counts.assumed = loan->made_up.assumed.count;
    arena_free(&l.scratch);
}

void weights_take_back(WeightLoan *loan)
{
    EACH (lent, loan->lent)
        lent->weight->data = lent->own;
    loan->lent.count = 0;
}
