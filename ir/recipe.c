// An original's recipe is spelled here just as python/irlens/recipes.py spells it, so that recipes
// can be compared as text.
#include "ir/recipe.h"

#include "ir/base/text.h"

const char *recipe_of_original(Arena *arena, const char *name, const Shape *shape)
{
    Text text = {0};
    text_format(&text, strchr(name, '\'') ? "\"%s\"<" : "'%s'<", name);
    for (int axis = 0; axis < shape->rank; axis++) {
        text_add(&text, axis ? "," : "");
        text_add_int(&text, shape->dims[axis]);
    }
    text_add_char(&text, '>');
    return text_finish(&text, arena);
}

const char *weight_recipe(Arena *arena, const Value *weight)
{
    const Data *data = weight->data;
    if (!data || !data->is_meta)
        return NULL;
    return data->recipe ? data->recipe
                        : recipe_of_original(arena, weight->label, &data->view.shape);
}
