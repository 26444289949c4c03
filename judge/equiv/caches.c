// A pass that inserts caches gives B inputs that A lacks, and outputs that are their next versions.
// B then means what A does only as a run from the start. So it is compared with its caches empty,
// and with its other new inputs, such as positions and page tables, held as the examples have them.
// steps.c goes on from there.
//
// A cache is a new input of floats from which a new output of its dtype and rank is made. Unless B
// has one, and the examples have all of its new inputs, nothing is done here, and what reads those
// is unchecked.
#include "judge/equiv/trial.h"
#include "runtime/inputs.h"

static bool is_new_output(const Pairing *p, const Value *b)
{
    EACH (output, p->outputs)
        if (output->b == b)
            return !output->a;
    return false;
}

NewInput *new_input_for(const Pairing *p, const Value *b)
{
    if (!b->producer)
        EACH (input, p->new_inputs)
            if (input->value == b)
                return input;
    return NULL;
}

static bool never_stops(void *context, const Value *value)
{
    (void)context, (void)value;
    return false;
}

// The nearest that is still free. One node that writes several has its results in their order.
static NewInput *cache_behind(Pairing *p, const Value *output)
{
    Arena scratch = {0};
    Nodes nodes = tracer_find(&p->b.tracer, &scratch, output, never_stops, NULL).nodes;
    NewInput *found = NULL;
    for (size_t i = nodes.count; i-- > 0 && !found;)
        EACH_OPERAND (operand, nodes.items[i]) {
            NewInput *input = found ? NULL : new_input_for(p, operand);
            if (input && !input->next && operand->type.dtype == output->type.dtype &&
                operand->type.shape.rank == output->type.shape.rank)
                found = input;
        }
    arena_free(&scratch);
    return found;
}

static bool list_new_inputs(Pairing *p)
{
    EACH (pair, p->inputs) {
        if (pair->a || !pair->b)
            continue;
        const Data *example = tensor_set_find(p->feed.inputs, pair->b->name);
        if (!example || !data_is_readable(example) ||
            !input_accepts(p->b.model, pair->b, example, &(Error){0}))
            return false;
        PUSH(&p->arena, p->new_inputs, ((NewInput){pair->b, example->view}));
    }
    return p->new_inputs.count > 0;
}

// Also finds the next version of each counter that B advances by itself.
static size_t find_caches(Pairing *p)
{
    size_t count = 0;
    EACH (node, p->b.model->graph->nodes)
        EACH_RESULT (result, *node) {
            NewInput *input = is_new_output(p, result) ? cache_behind(p, result) : NULL;
            if (input) {
                input->next = result;
                count += is_cache(input);
            }
        }
    return count;
}

static bool is_next_version(const Pairing *p, const Value *b)
{
    EACH (input, p->new_inputs)
        if (input->next == b)
            return true;
    return false;
}

void caches_hold(Pairing *p)
{
    size_t caches = list_new_inputs(p) ? find_caches(p) : 0;
    if (!caches) {
        p->new_inputs.count = 0;
        return;
    }
    p->result->caching = (Caching){.caches = caches, .held = p->new_inputs.count - caches};
    EACH (input, p->new_inputs) {
        View *first = &input->first;
        if (is_cache(input)) // whose example may be memory that was never written
            *first = data_new(&p->arena, first->dtype, &first->shape, &(void *){0})->view;
        ValueState *state = state_of(&p->b, input->value);
        DType dtype = input->value->type.dtype;
        Held held = held_viewing(first, dtype ? dtype : first->dtype);
        held_assign(&state->stand_in, &held);
        state->blocked = NULL;
    }
    // They are judged by what the later steps make of them.
    size_t kept = 0;
    EACH (output, p->outputs)
        if (output->a || !is_next_version(p, output->b))
            p->outputs.items[kept++] = *output;
    p->outputs.count = kept;
}

bool is_judged_in_steps(const Pairing *p, const bool *reads_cache, const Value *b)
{
    const ValueState *state = state_of(&p->b, b);
    return reads_cache[b->id] && state->partner && state_of(&p->a, state->partner)->varies &&
           holds_tensor(state->stand_in) && dtype_is_float(state->stand_in->traits.dtype);
}

const bool *readers_of_caches(Pairing *p)
{
    bool *reads = NEW_ARRAY(&p->arena, bool, p->b.model->value_count);
    EACH (input, p->new_inputs)
        reads[input->value->id] = is_cache(input);
    EACH (node, p->b.model->graph->nodes)
        EACH_OPERAND (operand, *node)
            if (reads[operand->id] && !is_judged_in_steps(p, reads, operand))
                values_mark(&(*node)->outputs, reads);
    return reads;
}

// Zeros are the start of any count. Other numbers are vouched for by a reader that agrees.
static bool is_known_to_be_start(Pairing *p)
{
    bool are_zero = true;
    EACH (input, p->new_inputs)
        are_zero &= view_is_all(&input->first, 0);
    const bool *reads = readers_of_caches(p);
    EACH (region, p->result->regions)
        if (region->b && region->judgement.verdict == VERDICT_OK &&
            is_judged_in_steps(p, reads, region->b))
            return true;
    return are_zero;
}

void caches_excuse_findings(Pairing *p)
{
    if (p->new_inputs.count && equivalence_has_finding(p->result) && !is_known_to_be_start(p))
        findings_leave_unchecked(p->result,
                                 "it differs with empty caches, but the examples of the other new "
                                 "inputs may not be those of a first step");
}
