// Running one trial in both graphs. They first run without budgets, which settles nearly all. Only
// the ends that are then further apart than one rounding are scored, first with the cheap terms of
// the budget, and a difference stands only if all of the terms leave it.
#include "judge/equiv/trial.h"

// What the two outcomes alone say.
static PairResult result_of(Pairing *p, const Replays *r)
{
    if (r->a.outcome == OUTCOME_INVALID)
        return (PairResult){TRIAL_REFUSED};
    if (r->b.outcome != OUTCOME_INVALID)
        return (PairResult){r->b.outcome == OUTCOME_DONE ? TRIAL_AGREES : TRIAL_UNKNOWN};
    Pair end = pair_at(&r->a.cone, &r->b.cone, 0);
    const char *reason = arena_string(&p->result->arena, r->b.error.text);
    return (PairResult){TRIAL_DIFFERS, end, judgement_without_score(end.b, VERDICT_WRONG, reason)};
}

typedef struct Scoring {
    Pairing *p;
    Cones cones;
    const TrialSetup *trial;
    Judgement *doubtful; // by end; those without a value agree
    bool is_loose;       // the last budgets settled nothing at some end
} Scoring;

static PairResult score(Scoring *s, ReplayMode of_a, ReplayMode of_b)
{
    Arena scratch = {0};
    Replays r = replay_both(s->p, &scratch, s->cones, of_a, of_b, s->trial);
    PairResult result = result_of(s->p, &r);
    s->is_loose = false;
    for (size_t i = 0; i < s->cones.a.ends.count && result.outcome == TRIAL_AGREES; i++) {
        if (!s->doubtful[i].value)
            continue;
        Judgement j = replays_score(s->p, &r, i, s->doubtful[i]);
        // A NaN has no budget, so neither has a test for one. What reads the test may decide.
        if (s->trial->demand == DEMAND_EQUAL && j.captured.dtype == DTYPE_BOOL && j.tally.undecided)
            j = judgement_without_score(j.value, VERDICT_WRONG, "it has other truths");
        s->is_loose |= j.verdict == VERDICT_UNCHECKED;
        if (verdict_is_finding(j.verdict))
            result = (PairResult){TRIAL_DIFFERS, pair_at(&s->cones.a, &s->cones.b, i), j};
    }
    arena_free(&scratch);
    return result;
}

static PairResult score_in_full(Scoring *s)
{
    if (s->trial->rounds_b)
        return score(s, REPLAY_THOROUGH, REPLAY_ROUNDED);
    PairResult result = score(s, REPLAY_BUDGET, REPLAY_BUDGET);
    if (result.outcome == TRIAL_DIFFERS)
        result = score(s, REPLAY_THOROUGH, REPLAY_THOROUGH);
    if (result.outcome == TRIAL_AGREES && s->is_loose) // as pair_judge has it
        result = score(s, REPLAY_THOROUGH, REPLAY_BUDGET);
    return result;
}

PairResult trial_run(Pairing *p, Cones cones, const TrialSetup *trial)
{
    if (!cones.a.ends.count)
        return (PairResult){TRIAL_UNKNOWN};
    Arena scratch = {0}, tensors = {0};
    Scoring s = {p, cones, trial, NEW_ARRAY(&scratch, Judgement, cones.a.ends.count)};
    Replays r = replay_both(p, &tensors, cones, REPLAY_EXACT,
                            trial->rounds_b ? REPLAY_ROUNDED : REPLAY_EXACT, trial);
    PairResult result = result_of(p, &r);
    bool needs_budget = false;
    for (size_t i = 0; i < cones.a.ends.count && result.outcome == TRIAL_AGREES; i++) {
        Judgement j;
        if (replays_agree(p, &r, i, &j))
            continue;
        s.doubtful[i] = j;
        needs_budget = true;
        if (verdict_is_finding(j.verdict))
            result = (PairResult){TRIAL_DIFFERS, pair_at(&cones.a, &cones.b, i), j};
    }
    arena_free(&tensors);
    if (result.outcome == TRIAL_AGREES && needs_budget)
        result = score_in_full(&s);
    arena_free(&scratch);
    return result;
}

PairResult trial_run_to(Pairing *p, Pairs ends, const TrialSetup *trial)
{
    Arena scratch = {0};
    PairResult result = trial_run(p, cones_onward(p, &scratch, &trial->overrides, ends), trial);
    arena_free(&scratch);
    return result;
}
