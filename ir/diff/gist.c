// The gist of a change: what happened, without the values that it happened to. Changes with one
// gist are counted together, so it covers just what a report's title for the change tells.
#include "ir/diff/differ.h"

static uint64_t arg_gist(const Arg *arg)
{
    if (!arg)
        return 0;
    uint64_t gist = arg->kind + 1;
    switch (arg->kind) {
    case ARG_DATA: return gist;
    case ARG_STRING:
    case ARG_PARAMETER:
        for (size_t i = 0; i < MIN(arg->string.length, TELLING_CHARACTERS); i++)
            gist = digest_mix(gist, (uint8_t)arg->string.chars[i]);
        return digest_mix(gist, arg->string.length > TELLING_CHARACTERS);
    case ARG_LIST:
        for (size_t i = 0; i < MIN(arg->list.count, TELLING_ITEMS); i++)
            gist = digest_mix(gist, arg_gist(&arg->list.items[i]));
        return digest_mix(gist, arg->list.count > TELLING_ITEMS);
    default: return arg_digest(arg);
    }
}

static uint64_t side_gist(Arena *scratch, const Model *model, ChangeForm form,
                          const ChangeSide *side, size_t most_operators)
{
    const Fact *fact = &side->fact;
    uint64_t gist = side->nodes.count;
    switch (form) {
    case FORM_NODES:
        for (size_t i = 0; side->nodes.count <= most_operators && i < side->nodes.count; i++)
            gist = digest_mix(gist, string_digest(side->nodes.items[i]->op));
        return gist;
    case FORM_FOLDED: return gist;
    case FORM_TYPE: return string_digest(type_text(scratch, &model->symbols, &fact->value->type));
    case FORM_RANGE: return digest_mix((uint64_t)fact->range->least, (uint64_t)fact->range->most);
    case FORM_CAST:
    case FORM_OTHER_DTYPE: return fact->data->view.dtype;
    default: return 0; // the other facts are details, or are one to a subject
    }
}

uint64_t change_gist(Differ *d, const Change *change)
{
    // Where there is a subject, the kind only says whether a function or a node is meant.
    uint64_t gist =
        digest_mix(change->form, change->subject ? string_digest(change->subject) : change->kind);
    gist = digest_mix(gist, side_gist(&d->scratch, d->diff->a, change->form, &change->a, 1));
    gist = digest_mix(gist, side_gist(&d->scratch, d->diff->b, change->form, &change->b,
                                      change->a.nodes.count ? TELLING_OPERATORS : 1));
    EACH (argument, change->arguments) {
        gist = digest_mix(gist, argument->name ? string_digest(argument->name) : argument->place);
        gist = digest_mix(digest_mix(gist, arg_gist(argument->a)), arg_gist(argument->b));
    }
    return digest_mix(gist, change->has_other_results);
}
