// `compare --logits`.
#include "report/logits.h"
#include "api/commands/document.h"
#include "ir/tensorio/golden_logits.h"

static bool is_golden(Invocation *call, const char *path, Bytes *bytes)
{
    return !path_is_folder(path) && !path_is_stream(path) &&
           file_map(&call->arena, path, bytes, &call->error) && golden_logits_recognise(*bytes);
}

static bool load_golden(Invocation *call, const char *path, Bytes bytes, GoldenLogits *golden)
{
    return protect_file(call, path) &&
           (golden_logits_read(&call->arena, bytes, golden, &call->error) ||
            FAIL_AT(&call->error, "%s", path));
}

static bool add_golden_files(Invocation *call, const Bytes *files, LogitsComparison *found)
{
    GoldenLogits a = {0}, b = {0};
    if (call->compare.map || call->tensor.has_step)
        return FAIL(&call->error, "golden logits pair by prompt and step, with no --map or --step");
    if (!load_golden(call, call->operands[0], files[0], &a) ||
        !load_golden(call, call->operands[1], files[1], &b))
        return false;
    logits_add_golden(found, &a, &b);
    return true;
}

static bool add_tensor_files(Invocation *call, LogitsComparison *found)
{
    Comparison *comparison = pair_operands(call);
    if (comparison)
        logits_add_pairs(found, comparison);
    return comparison;
}

static bool add_files(Invocation *call, LogitsComparison *found)
{
    Bytes files[MAX_OPERANDS];
    bool a_is_golden = is_golden(call, call->operands[0], &files[0]);
    bool b_is_golden = is_golden(call, call->operands[1], &files[1]);
    if (a_is_golden != b_is_golden)
        error_set(&call->error, "%s: these are not golden logits, which the other side is",
                  call->operands[a_is_golden]);
    return !call->error.failed &&
           (a_is_golden ? add_golden_files(call, files, found) : add_tensor_files(call, found));
}

ExitCode compare_logits(Invocation *call)
{
    LogitsComparison found = {&call->arena, logits_rule_of(&call->picture), call->cpu.threads};
    if (!compute(call, NULL, NULL) || !add_files(call, &found))
        return EXIT_ERROR;
    bool is_incomplete = !found.steps.count || (found.gaps.count && !call->allow_partial);
    ExitCode code = logits_failures(&found) ? EXIT_FINDINGS
                    : is_incomplete         ? EXIT_INCOMPLETE
                                            : EXIT_CLEAN;
    Document *document = document_for(call);
    if (call->format == FORMAT_JSON)
        json_of_logits(document, &found);
    else
        document_of_logits(document, &found);
    return write_document(call, document, code);
}
