// What a check of packed requests adds to its report: how the steps were packed, and where in them
// a finding lies.
#include "judge/requests/requests.h"
#include "report/check_report.h"
#include "report/json.h"

enum { MOST_KEYS = 2 };

const char *series_noun(const CheckReport *report)
{
    return report->request ? "request" : "step";
}

void put_packing(Text *out, const CheckReport *report)
{
    if (!report->request)
        return;
    const PackedCapture *p = report->request->packing;
    put(out, "packed  %s in %s, by '%s' and '%s': %s of prefill, %s of decoding",
        counted(p->request_count, "request"), counted(p->steps, "step"), p->ids_key,
        p->positions_key, counted(p->prefill_rows, "row"), grouped(p->decoding_rows));
    if (p->padding_rows)
        put(out, ", %s of padding", grouped(p->padding_rows));
    if (p->requests.count < p->request_count)
        put(out, "; %s judged", counted(p->requests.count, "request"));
    const char *start = "; left out as the engine's own: ";
    for (size_t i = 0; list_goes_on(out, start, i, p->own_keys.count, MOST_KEYS); i++)
        put(out, "'%s'", p->own_keys.items[i]);
    text_add(out, "\n");
}

typedef struct Place {
    int64_t token, step, row, position;
    bool is_decoded;
} Place;

static Place place_of(const PackedRequest *request, int64_t token)
{
    const Segment *segment = segment_with_token(request, token);
    int64_t within = token - segment->token;
    return (Place){token, segment->step, segment->row + within, segment->position + within,
                   token && segment->count == 1};
}

static void put_place(Text *out, Place place)
{
    put(out, "token %lld (step %lld, row %lld, %s", (long long)place.token, (long long)place.step,
        (long long)place.row, place.is_decoded ? "decoding" : "prefill");
    if (place.position != place.token)
        put(out, ", but at position %lld", (long long)place.position);
    text_add(out, ")");
}

static bool is_only_decoded_from(const PackedRequest *request, int64_t token)
{
    EACH (segment, request->segments)
        if ((*segment)->token + (*segment)->count > token && (*segment)->count > 1)
            return false;
    return token > 0;
}

void put_wrong_tokens(Text *out, const CheckReport *report, const Judgement *j)
{
    if (!j->tokens.are_known)
        return;
    put(out, "  in request %lld, the first wrong is ", (long long)report->request->number);
    put_place(out, place_of(report->request, j->tokens.first));
    text_add(out, j->tokens.worst == j->tokens.first ? ", which is also the worst"
                                                     : ", and the worst is ");
    if (j->tokens.worst != j->tokens.first)
        put_place(out, place_of(report->request, j->tokens.worst));
    text_add(out, "\n");
    // Logits that are kept for the last tokens alone say nothing of the prefill.
    if (j->tokens.has_all_rows && is_only_decoded_from(report->request, j->tokens.first))
        text_add(out, "  its prefill is right, and only decoded rows are wrong\n");
}

static void add_place(cJSON *object, Place place)
{
    json_add_int(object, "token", place.token);
    json_add_int(object, "step", place.step);
    json_add_int(object, "row", place.row);
    json_add_int(object, "position", place.position);
}

void add_wrong_tokens(cJSON *entry, const CheckReport *report, const Judgement *j)
{
    if (!j->tokens.are_known)
        return;
    add_place(json_add_object(entry, "first_wrong"), place_of(report->request, j->tokens.first));
    add_place(json_add_object(entry, "worst"), place_of(report->request, j->tokens.worst));
}

void add_packing(cJSON *parent, const CheckReport *report)
{
    if (!report->request)
        return;
    const PackedCapture *p = report->request->packing;
    cJSON *packing = json_add_object(parent, "packing");
    json_add_string(packing, "ids", p->ids_key);
    json_add_string(packing, "positions", p->positions_key);
    json_add_int(packing, "padding", p->padding_rows);
    add_strings(packing, "own", p->own_keys.items, p->own_keys.count);
    cJSON *requests = json_add_array(packing, "requests");
    EACH (request, p->requests) {
        cJSON *entry = json_add_object(requests, NULL);
        json_add_int(entry, "request", (*request)->number);
        json_add_int(entry, "tokens", (*request)->length);
        json_add_int(entry, "judged", (*request)->judged);
        cJSON *rows = json_add_array(entry, "rows");
        EACH (segment, (*request)->segments) {
            cJSON *object = json_add_object(rows, NULL);
            add_place(object, place_of(*request, (*segment)->token));
            json_add_int(object, "count", (*segment)->count);
        }
    }
}
