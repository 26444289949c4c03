// Notes which model has each recipe, and which families of names have both lost and gained one.
#include "ir/diff/absent.h"

#include "ir/diff/digest.h"
#include "ir/recipe.h"
#include "ir/walk.h"

enum { IN_A = 1, IN_B = 2, IN_BOTH = IN_A | IN_B };

typedef struct AbsentWeight {
    uint64_t *identity;
    const char *recipe;
    int *holders; // of the recipe
    int *lone;    // the models that alone hold a name of its family
} AbsentWeight;

typedef struct Census {
    Arena *arena;
    VEC(AbsentWeight) weights;
    Map recipes, families;
} Census;

// layers.3.up.weight and layers.4.up.weight are of one family, if they have one type.
static uint64_t family_of(const Value *weight)
{
    uint64_t family = data_digest(weight->data);
    for (const char *c = weight->label; *c; c++)
        if (!is_digit(*c))
            family = digest_mix(family, (uint8_t)*c);
    return family;
}

static uint64_t *count_weights(Census *census, const Model *model, int side)
{
    Arena *arena = census->arena;
    uint64_t *identities = NULL;
    EACH_GRAPH (graph, model)
        EACH (value, graph->weights) {
            const Value *weight = *value;
            if (!weight->data || weight->data->view.base)
                continue;
            identities = identities ? identities : NEW_ARRAY(arena, uint64_t, model->value_count);
            const char *recipe = weight_recipe(arena, weight);
            recipe = recipe ? recipe
                            : recipe_of_original(arena, weight->label, &weight->data->view.shape);
            AbsentWeight absent = {
                &identities[weight->id], recipe,
                map_get_or_new(arena, &census->recipes, recipe, sizeof(int)),
                map_get_or_new_at(arena, &census->families, family_of(weight), sizeof(int))};
            *absent.holders |= side;
            PUSH(arena, census->weights, absent);
        }
    return identities;
}

AbsentWeights identify_absent_weights(Arena *arena, const Model *a, const Model *b)
{
    Census census = {arena};
    AbsentWeights found = {0};
    found.of_a = count_weights(&census, a, IN_A);
    found.of_b = count_weights(&census, b, IN_B);
    EACH (weight, census.weights)
        if (*weight->holders != IN_BOTH)
            *weight->lone |= *weight->holders;
    EACH (weight, census.weights) {
        // An original's recipe ends with its shape. Any other says more than a name does.
        bool is_original =
            ends_with(weight->recipe, ">") && !starts_with(weight->recipe + 1, COMPUTED_PREFIX);
        if (!is_original || (*weight->holders == IN_BOTH && *weight->lone != IN_BOTH))
            *weight->identity = string_digest(weight->recipe) | 1;
    }
    return found;
}
