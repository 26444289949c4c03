// The reports of `compare --logits`: an entry for each step, and a table of those worth a look.
#include "report/logits.h"
#include "report/json.h"

enum { MAX_ROWS = 20, MAX_GAPS = 8, LONGEST_NAME = 60 };

static const Columns COLUMNS = {{{2, 5}, {2, 6}, {2, 10}, {2, 10}, {2, 8}, {2, 0, true}}};

static const struct {
    const char *name, *text;
} FLAWS[] = {
    [LOGITS_NOT_FINITE] = {"not-finite", "a logit is NaN or +inf"},
    [LOGITS_NO_TOKEN] = {"no-token", "every logit of a side is -inf"},
    [LOGITS_VOCABULARY] = {"vocabulary", "the vocabularies differ"},
    [LOGITS_MASKS] = {"masks", "a logit is -inf on one side only"},
};

// A prompt may be pages long.
static void put_name(Text *out, const char *name)
{
    size_t length = strnlen(name, LONGEST_NAME);
    text_add_quoted(out, name, length);
    text_add(out, name[length] ? "..." : "");
}

static const char *place_of(Arena *arena, const LogitsStep *step)
{
    Text text = {0};
    put(&text, "step %lld of ", (long long)step->step);
    put_name(&text, step->sequence);
    return text_finish(&text, arena);
}

static Tone tone_of(const LogitsComparison *found)
{
    return logits_failures(found)                     ? TONE_FINDING
           : found->steps.count && !found->gaps.count ? TONE_OK
                                                      : TONE_GAP;
}

static void put_headline(Text *out, const LogitsComparison *found)
{
    if (logits_failures(found))
        put(out, "%s of ", grouped(logits_failures(found)));
    put(out, "%s%s (KL <= %g, 1 - cosine <= %g)", counted(found->steps.count, "step"),
        tone_of(found) == TONE_GAP ? " passed" : "", found->rule.kl, found->rule.cosine_distance);
    if (found->gaps.count)
        put(out, "; %zu not compared", found->gaps.count);
}

static void put_highlights(Text *out, const LogitsComparison *found)
{
    const LogitsStep *by_kl = NULL, *by_cosine = NULL, *other = logits_first_other_token(found);
    size_t unread = 0;
    EACH (step, found->steps) {
        if (step->score.kl > (by_kl ? by_kl->score.kl : -1))
            by_kl = step;
        if (step->score.cosine < (by_cosine ? by_cosine->score.cosine : 2))
            by_cosine = step;
        unread += step->score.tokens[1] < 0;
    }
    if (other)
        put_line(out, "the first token that differs is at %s: %lld in A, %lld in B",
                 place_of(found->arena, other), (long long)other->score.tokens[0],
                 (long long)other->score.tokens[1]);
    else if (unread < found->steps.count)
        put_line(out, "the tokens agree at every step%s", unread ? " that has one" : "");
    if (!by_kl || !by_cosine)
        return;
    put_line(out, "greatest KL %.3g, at %s", by_kl->score.kl, place_of(found->arena, by_kl));
    put_line(out, "greatest 1 - cosine %.3g, at %s", 1 - by_cosine->score.cosine,
             place_of(found->arena, by_cosine));
}

static void put_measure(Text *out, double measure, double threshold)
{
    put_marked(out, measure > threshold ? RED : PLAIN, "%.2e", measure);
    text_add_char(out, '\t');
}

static void put_step(Text *out, const LogitsStep *step, LogitsRule rule)
{
    const LogitsScore *score = &step->score;
    text_format(out, "%lld\t", (long long)step->step);
    put_marked(out, score->passed ? GREEN : ALARM, "%s", score->passed ? "passed" : "failed");
    text_add_char(out, '\t');
    if (!isnan(score->kl)) {
        put_measure(out, score->kl, rule.kl);
        put_measure(out, 1 - score->cosine, rule.cosine_distance);
        text_format(out, "%.0f%%\t%lld", 100 * score->overlap, (long long)score->tokens[0]);
        if (tokens_differ(step))
            put(out, ", not %lld", (long long)score->tokens[1]);
    }
    if (score->flaw)
        put(out, "%s%s", isnan(score->kl) ? "" : "  ", FLAWS[score->flaw].text);
    if (score->flaw == LOGITS_VOCABULARY)
        put(out, ": %lld and %lld", (long long)step->vocabularies[0],
            (long long)step->vocabularies[1]);
    text_add_char(out, '\n');
}

// Of too many steps, those that failed or chose another token are shown.
static void put_steps(Text *out, const LogitsComparison *found, size_t limit)
{
    bool is_selective =
        found->steps.count > limit && (logits_failures(found) || logits_first_other_token(found));
    const char *sequence = "";
    size_t shown = 0;
    text_format(out, "\nstep\t\tKL\t1 - cosine\ttop %lld\ttoken\n", (long long)found->rule.top_k);
    EACH (step, found->steps) {
        if (shown == limit || (is_selective && step->score.passed && !tokens_differ(step)))
            continue;
        if (!shown++ || strcmp(sequence, step->sequence) != 0) {
            put_name(out, sequence = step->sequence);
            text_add_char(out, '\n');
        }
        put_step(out, step, found->rule);
    }
    if (shown < found->steps.count)
        put_line(out, "  and %s; --all lists them",
                 counted(found->steps.count - shown, "other step"));
}

static void add_blocks(Document *document, const LogitsComparison *found)
{
    static const char *const VERDICTS[] = {
        [TONE_FINDING] = "failed", [TONE_GAP] = "incomplete", [TONE_OK] = "passed"};
    Text *out = document_add_block(document, (Block){BLOCK_TEXT});
    put_marked(out, color_of_tone(tone_of(found), PLAIN), "%s", VERDICTS[tone_of(found)]);
    put_line(out, "  %s", document->headline);
    if (document->options.quiet)
        return;
    put_lines_after(out, "  ", document->notes);
    for (size_t i = 0; i < MIN(found->gaps.count, MAX_GAPS); i++) {
        text_add(out, "  not compared: ");
        const LogitsGap *gap = &found->gaps.items[i];
        (gap->is_omission ? text_add_printable : put_name)(out, gap->name);
        put_line(out, ", %s", gap->reason);
    }
    if (found->gaps.count > MAX_GAPS)
        put_line(out, "  and %zu more", found->gaps.count - MAX_GAPS);
    document->columns = COLUMNS;
    if (found->steps.count)
        put_steps(out, found, document->options.all ? SIZE_MAX : MAX_ROWS);
}

static void add_step(cJSON *parent, const char *key, const LogitsStep *step)
{
    cJSON *entry = json_add_object(parent, key);
    json_add_string(entry, "name", step->sequence);
    json_add_int(entry, "step", step->step);
    json_add_bool(entry, "passed", step->score.passed);
    json_add_measure(entry, "kl", step->score.kl);
    json_add_measure(entry, "cosine", step->score.cosine);
    json_add_measure(entry, "overlap", step->score.overlap);
    add_int_if(entry, "token_a", step->score.tokens[0], step->score.tokens[0] >= 0);
    add_int_if(entry, "token_b", step->score.tokens[1], step->score.tokens[1] >= 0);
    json_add_string(entry, "flaw", FLAWS[step->score.flaw].name);
}

void json_of_logits(Document *document, const LogitsComparison *found)
{
    cJSON *root = document_json(document, "irlens.logits/1");
    cJSON *unpaired = json_add_array(root, "unpaired");
    EACH (gap, found->gaps)
        json_add_string(unpaired, NULL, gap->name);
    const LogitsStep *other = logits_first_other_token(found);
    if (other)
        add_step(root, "first_other_token", other);
    else
        json_add_null(root, "first_other_token");
    cJSON *steps = json_add_array(root, "steps");
    EACH (step, found->steps)
        add_step(steps, NULL, step);
}

static void add_entry(Document *document, const LogitsStep *step)
{
    const LogitsScore *score = &step->score;
    Text text = {0};
    Entry *entry =
        document_add(document, score->passed ? TONE_OK : TONE_FINDING,
                     score->passed ? "passed" : "failed", place_of(&document->arena, step));
    entry->measures[0] = score->kl < 0 ? 0 : score->kl;
    entry->measures[1] = score->cosine > 1 ? 0 : 1 - score->cosine;
    if (score->flaw)
        text_format(&text, "%s\n", entry->group = FLAWS[score->flaw].text);
    if (!isnan(score->kl))
        text_format(&text, "KL %.3g, 1 - cosine %.3g; the token is %lld in A, and %lld in B\n",
                    score->kl, 1 - score->cosine, (long long)score->tokens[0],
                    (long long)score->tokens[1]);
    entry->details = printable_lines(&document->arena, &text);
}

void document_of_logits(Document *document, const LogitsComparison *found)
{
    document->measures[0] = (Measure){"KL", "the divergence at each step", found->rule.kl};
    document->measures[1] = (Measure){"1 - cosine", "at each step", found->rule.cosine_distance};
    EACH (step, found->steps)
        add_entry(document, step);
    EACH (gap, found->gaps)
        document_add_gap(document, "uncompared", gap->name, gap->reason);
    Text text = {0};
    put_headline(&text, found);
    document->headline = printable_lines(&document->arena, &text);
    put_highlights(&text, found);
    document->notes = printable_lines(&document->arena, &text);
    if (document->options.format == FORMAT_TEXT)
        add_blocks(document, found);
}
