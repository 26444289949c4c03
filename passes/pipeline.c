#include "passes/pipeline.h"

#include "ir/verify.h"

#define X(pass) &(pass),
const Pass *const ALL_PASSES[] = {PASSES(X) NULL};
#undef X

static Stage stage_of(const Pass *pass)
{
    Stage stage = {.pass = pass};
    memcpy(stage.options, pass->options, sizeof stage.options);
    return stage;
}

// The text up to the next of `stops`, without the spaces around it.
static const char *take_word(Arena *arena, const char **text, const char *stops)
{
    const char *start = *text + strspn(*text, " ");
    size_t length = strcspn(start, stops);
    *text = start + length;
    while (length && start[length - 1] == ' ')
        length--;
    return arena_substring(arena, start, length);
}

static bool parse_option(Arena *arena, const char **text, Stage *stage, Error *error)
{
    const char *key = take_word(arena, text, "=,}");
    *text += **text == '=';
    const char *value = take_word(arena, text, ",}");
    for (PassOption *option = stage->options; option < stage->options + MAX_PASS_OPTIONS; option++)
        if (same(option->key, key) && option->text) {
            option->text = value;
            return true;
        } else if (same(option->key, key))
            return (parse_int(value, &option->value) && option->value >= 0) ||
                   FAIL(error, "the option %s of %s must be a count, and is '%s'", key,
                        stage->pass->name, value);
    return FAIL(error, "the pass %s has no option '%s'; irlens list passes shows them",
                stage->pass->name, key);
}

static bool parse_stage(Arena *arena, const char **text, Stage *stage, Error *error)
{
    const char *name = take_word(arena, text, ",{");
    const Pass *const *pass = ALL_PASSES;
    while (*pass && !same((*pass)->name, name))
        pass++;
    if (!*pass)
        return FAIL(error, "there is no pass '%s'; irlens list passes shows them", name);
    *stage = stage_of(*pass);
    if (**text != '{')
        return true;
    do {
        ++*text;
        if (!parse_option(arena, text, stage, error))
            return false;
    } while (**text == ',');
    if (**text != '}')
        return FAIL(error, "the options of %s have no closing brace", name);
    ++*text;
    return !take_word(arena, text, ",")[0] ||
           FAIL(error, "a comma must follow the options of %s", name);
}

bool pipeline_parse(Arena *arena, const char *text, Pipeline *pipeline, Error *error)
{
    *pipeline = (Pipeline){0};
    for (const Pass *const *pass = ALL_PASSES; !text && *pass != &EXEC_PASS; pass++)
        PUSH(arena, *pipeline, stage_of(*pass));
    for (; text; text = *text == ',' ? text + 1 : NULL) {
        Stage stage;
        if (!parse_stage(arena, &text, &stage, error))
            return FAIL_AT(error, "--passes");
        PUSH(arena, *pipeline, stage);
    }
    return true;
}

bool pipeline_run(const Pipeline *pipeline, Model *model, const Backend *backend,
                  PassObserver observer, const Warnings *warnings, Error *error)
{
    for (size_t i = 0; i < pipeline->count && !error->failed; i++) {
        const Stage *stage = &pipeline->items[i];
        PassRun run = {model, backend, warnings, stage->options, error};
        size_t nodes_before = model_node_count(model);
        stage->pass->run(&run);
        if (error->failed)
            error_locate(error, "%s: the pass %s", model->path, stage->pass->name);
        else if (!model_verify(model, error))
            error_locate(error, "%s: the pass %s broke the graph", model->path, stage->pass->name);
        else if (observer.after_pass)
            observer.after_pass(observer.context, model,
                                &(PassReport){i + 1, stage->pass, nodes_before,
                                              model_node_count(model), run.changed.items,
                                              run.changed.count});
        arena_free(&run.scratch);
    }
    return !error->failed;
}

void pass_report_describe(Text *out, const PassReport *report, size_t most_names)
{
    if (!report->changed_count) {
        text_add(out, "no change");
        return;
    }
    text_format(out, "%s %zu", report->pass->verb, report->changed_count);
    for (size_t i = 0; i < MIN(most_names, report->changed_count); i++) {
        text_add(out, i ? ", " : ": ");
        text_add_printable(out, report->changed[i]);
    }
    text_add(out, most_names && report->changed_count > most_names ? ", ..." : "");
}
