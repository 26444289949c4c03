// Follows each request from step to step.
//
// A step's rows are cut into segments, in which the positions count up. One that starts at
// position 0 is a new request, and any other goes on with a request that has come that far. Nothing
// says that a request has ended, so each waits for ever.
//
// Positions can leave two things open: whether `7 8` is one request or two, and which of two
// requests of one length a row belongs to. The number of logits and the tokens that were chosen
// mostly settle both. Where they do not, the likelier reading is taken and the request is in doubt
// from there on. Its rows can still pass, as they could not after another request's tokens, but
// they give no finding.
#include "judge/requests/unpacker.h"

#include <xxhash.h>

#define DOUBT_OF_CUT                                                                              \
    "the rows that show an error may be those of two requests; save each step's query_start_loc " \
    "to tell them apart"
#define DOUBT_OF_OWNER                                                                          \
    "the rows that show an error may be another request's; save each step's sampled_token_ids " \
    "to tell them apart"
#define DOUBT_OF_SAMPLES                                                                  \
    "the rows that show an error may be padding or another request's, as their step has " \
    "fewer logits than requests; save each step's query_start_loc"

// The requests whose next position is the same, by when they last ran.
typedef struct Waiters {
    PackedRequests waiting;
    const PackedStep *contested; // the last step in which the order alone gave one of them a row
    const PackedStep *counted;   // the step whose certain segments `claims` counts
    size_t claims;
} Waiters;

typedef struct Follower {
    Unpacker *u;
    Map queues; // by position
    PackedStep *step;
    const PackedStep *before; // the last that had a request
    bool *is_doubtful_cut;    // by row
    bool choices_mislead;     // a request went on with another token than it was taken to choose
} Follower;

void doubt_from(PackedRequest *request, int64_t token, const char *why)
{
    if (request->doubt && request->sure <= token)
        return;
    request->sure = token;
    request->doubt = why;
}

static Waiters *queue_at(Follower *f, int64_t position)
{
    Waiters *queue = map_get_or_new_at(f->u->arena, &f->queues, (uint64_t)position, sizeof *queue);
    queue->claims = queue->counted == f->step ? queue->claims : 0;
    queue->counted = f->step;
    return queue;
}

static const Segment *last_of(const PackedRequest *request)
{
    return request->segments.items[request->segments.count - 1];
}

// The token that it goes on with, or -1.
static int64_t choice_of(const Follower *f, const PackedRequest *request)
{
    const Segment *last = last_of(request);
    int64_t row = f->u->has_last_logits ? last->sample : last->row + last->count - 1;
    return row < last->home->choice_count ? last->home->choices[row] : -1;
}

// Whether a request that has just run is likelier to have the row than that of the row before.
// Those that decode have one row each, and keep together.
static bool is_likely_start(Follower *f, const bool *starts, int64_t row)
{
    const PackedStep *step = f->step;
    EACH (request, queue_at(f, step->positions[row])->waiting)
        if (last_of(*request)->home == f->before &&
            (choice_of(f, *request) == step->ids[row] ||
             (starts[row - 1] && step->positions[row - 1] > 0)))
            return true;
    return false;
}

static bool *find_starts(Follower *f)
{
    const PackedStep *step = f->step;
    bool *starts = NEW_ARRAY(f->u->arena, bool, (size_t)step->used), *open = f->is_doubtful_cut;
    int64_t count = 0, open_count = 0, logits = f->u->has_last_logits ? step->choice_count : 0;
    for (int64_t row = 0; row < step->used; row++) {
        starts[row] = !row || step->positions[row] != step->positions[row - 1] + 1;
        count += starts[row];
        queue_at(f, step->positions[row])->claims += starts[row];
    }
    for (int64_t row = 0; row < step->used && count != logits; row++) {
        const Waiters *queue = queue_at(f, step->positions[row]);
        open[row] = !starts[row] && queue->waiting.count > queue->claims;
        open_count += open[row];
    }
    bool are_all_starts = count + open_count == logits;
    for (int64_t row = 0; row < step->used; row++)
        if (open[row] && (are_all_starts || is_likely_start(f, starts, row))) {
            starts[row] = true;
            count++;
        }
    if (count == logits)
        memset(open, 0, (size_t)step->used);
    return starts;
}

static void cut_step(Follower *f)
{
    PackedStep *step = f->step;
    Arena *arena = f->u->arena;
    f->is_doubtful_cut = NEW_ARRAY(arena, bool, (size_t)step->used);
    const bool *starts = step->starts ? step->starts : find_starts(f);
    for (int64_t row = 0; row < step->used; row++) {
        if (starts[row]) {
            Segment segment = {.home = step,
                               .step = step->set->step,
                               .row = row,
                               .position = step->positions[row],
                               .sample = (int64_t)step->segments.count};
            PUSH(arena, step->segments, arena_copy(arena, &segment, sizeof segment));
        }
        step->segments.items[step->segments.count - 1]->count++;
    }
}

static void stop_waiting(Follower *f, PackedRequest *request)
{
    PackedRequests *waiting =
        &queue_at(f, last_of(request)->position + last_of(request)->count)->waiting;
    size_t kept = 0;
    EACH (each, *waiting)
        if (*each != request)
            waiting->items[kept++] = *each;
    waiting->count = kept;
}

static void give(Follower *f, Segment *segment, PackedRequest *request)
{
    if (request->length)
        stop_waiting(f, request);
    segment->request = request;
    segment->token = request->length;
    request->length += segment->count;
    PUSH(f->u->arena, request->segments, segment);
    for (int64_t i = 0; i < segment->count; i++) {
        const int64_t *id = &f->step->ids[segment->row + i];
        request->history = XXH3_64bits_withSeed(id, sizeof *id, request->history);
        if (f->is_doubtful_cut[segment->row + i])
            doubt_from(request, segment->token + i, DOUBT_OF_CUT);
    }
}

// Takes the latest request at its position; if `by_choice`, of those that chose its token. Another
// with the same tokens is no rival, as either would do.
static void go_on_at_position(Follower *f, Segment *segment, bool by_choice)
{
    Waiters *queue = queue_at(f, segment->position);
    int64_t id = f->step->ids[segment->row];
    PackedRequest *owner = NULL;
    bool has_rival = false;
    EACH (request, queue->waiting)
        if (!by_choice || choice_of(f, *request) == id) {
            has_rival |= owner && owner->history != (*request)->history;
            owner = *request;
        }
    if (!owner || !segment->position)
        return;
    // One that has been idle may have ended, and this be a new request with a cached start.
    bool is_only_one = queue->waiting.count == 1 && last_of(owner)->home == f->before;
    queue->contested = has_rival ? f->step : queue->contested;
    if (queue->contested == f->step || (!by_choice && last_of(owner)->home != f->before))
        doubt_from(owner, owner->length, DOUBT_OF_OWNER);
    segment->rests_on_choice = by_choice && !is_only_one;
    f->choices_mislead |= !by_choice && segment->count == 1 && choice_of(f, owner) >= 0;
    give(f, segment, owner);
}

// An engine that decodes at a wrong position still feeds the token that was chosen.
static void go_on_by_choice_alone(Follower *f, Segment *segment)
{
    EACH (earlier, f->before->segments) {
        PackedRequest *request = (*earlier)->request;
        if (last_of(request) == *earlier && choice_of(f, request) == f->step->ids[segment->row]) {
            segment->rests_on_choice = true;
            give(f, segment, request);
            return;
        }
    }
}

static void follow_step(Follower *f)
{
    Unpacker *u = f->u;
    cut_step(f);
    // From the last row back, as the latest request is taken first: that keeps their order.
    for (int by_choice = 1; by_choice >= 0; by_choice--)
        for (size_t i = f->step->segments.count; i-- > 0;)
            if (!f->step->segments.items[i]->request)
                go_on_at_position(f, f->step->segments.items[i], by_choice);
    EACH (segment, f->step->segments) {
        if (!(*segment)->request && (*segment)->count == 1 && f->before)
            go_on_by_choice_alone(f, *segment);
        if ((*segment)->request)
            continue;
        PackedRequest *request = NEW(u->arena, PackedRequest);
        request->number = (int64_t)u->requests.count;
        PUSH(u->arena, u->requests, request);
        give(f, *segment, request);
    }
    EACH (segment, f->step->segments) {
        Waiters *queue = queue_at(f, (*segment)->position + (*segment)->count);
        PUSH(u->arena, queue->waiting, (*segment)->request);
    }
}

static const Segment *next_of(const Segment *segment)
{
    int64_t token = segment->token + segment->count;
    return token < segment->request->length ? segment_with_token(segment->request, token) : NULL;
}

// An engine may compute no logits for a prefill that is not finished, and none for padding. Both
// tend to come last.
static void deal_samples(const Unpacker *u, PackedStep *step)
{
    int64_t count = (int64_t)step->segments.count, dealt = 0;
    step->samples = u->has_last_logits && step->choice_count ? step->choice_count : count;
    int64_t lacking = count - step->samples;
    bool is_misdealt = false;
    EACH (each, step->segments) {
        Segment *segment = *each;
        const Segment *next = next_of(segment);
        bool is_unfinished = lacking > 0 && next && next->count > 1;
        lacking -= is_unfinished;
        segment->sample = is_unfinished || dealt == step->samples ? -1 : dealt++;
        if (segment->sample < 0 && !next && !step->starts)
            doubt_from(segment->request, segment->token, DOUBT_OF_SAMPLES);
        is_misdealt |= segment->sample < 0 && next && !is_unfinished;
    }
    EACH (segment, step->segments)
        if (is_misdealt)
            doubt_from((*segment)->request, (*segment)->token + (*segment)->count - 1,
                       DOUBT_OF_SAMPLES);
}

void follow_requests(Unpacker *u)
{
    Follower f = {u};
    EACH (step, u->steps) {
        f.step = *step;
        follow_step(&f);
        f.before = f.step->used ? f.step : f.before;
    }
    EACH (step, u->steps) {
        deal_samples(u, *step);
        EACH (segment, (*step)->segments)
            if (f.choices_mislead && (*segment)->rests_on_choice)
                doubt_from((*segment)->request, (*segment)->token, DOUBT_OF_OWNER);
    }
}
