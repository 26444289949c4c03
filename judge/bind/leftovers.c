// The outputs of modules that have no value of their own in the graph. Each either repeats an
// earlier key's elements and follows that one, or is given the reason why its lack is no gap.
#include "ir/diff/digest.h"
#include "judge/bind/matcher.h"

#include <inttypes.h>

// A parent mostly returns what its last child did. The child then speaks for both, unless the graph
// has the parent do more: then it may have skipped that.
void find_leaders(Matcher *m)
{
    Map by_content = {0};
    EACH (claim, m->claims) {
        const char *digest = arena_format(&m->scratch, "%" PRIx64, data_digest(claim->key->data));
        Claim *first = map_get(&by_content, digest);
        const Value *at = !first ? NULL : first->key->way ? first->key->value : first->home;
        if (claim->key->way || !first ||
            (claim->home && (claim->is_leaf || (at && at != claim->home)))) {
            map_put(&m->scratch, &by_content, digest, claim);
            continue;
        }
        claim->leader = first;
        first->home = first->home || first->key->way ? first->home : claim->home;
    }
}

static bool is_a_weight(const Matcher *m, const Claim *claim)
{
    EACH (weight, m->model->graph->weights) {
        const Data *data = (*weight)->data;
        if (!data_is_readable(data) || shape_count(&data->view.shape) != claim->sketch.count)
            continue;
        Sketch sketch = sketch_of(&data->view);
        if (sketch_distance(&sketch, &claim->sketch) <= sketch_reach_in(data->view.dtype))
            return true;
    }
    return false;
}

static void follow_leader(Claim *claim)
{
    const Key *leader = claim->leader->key;
    Key *key = claim->key;
    bool is_parent = key->module && leader->module && !claim->is_input &&
                     shared_length(key->module, leader->module) == strlen(key->module);
    // Nothing comes after the root that could show a fault in it.
    if (!leader->value && same(key->module, "") && !claim->is_input)
        return;
    key->way = !leader->value || is_parent ? leader->way
               : key->module               ? WAY_PASS_THROUGH
                                           : WAY_CONTENT;
    key->value = way_finds_value(key->way) ? leader->value : NULL;
}

// Whatever a fused module did shows in the later value that was matched.
void explain_the_rest(Matcher *m)
{
    bool is_followed = false;
    for (size_t i = m->claims.count; i-- > 0;) {
        Claim *claim = &m->claims.items[i];
        Key *key = claim->key;
        if (!key->way && !claim->leader && !claim->is_result && key->module && key->module[0] &&
            m->knows_modules)
            key->way = is_a_weight(m, claim)             ? WAY_FOLDED
                       : is_followed                     ? WAY_FUSED
                       : claim->has_nodes || claim->home ? WAY_NONE
                                                         : WAY_DEAD;
        is_followed |= key->value && key->value->producer &&
                       !(claim->leader && claim->leader->key->value == key->value);
    }
    EACH (claim, m->claims)
        if (claim->leader && !claim->result)
            follow_leader(claim);
}
