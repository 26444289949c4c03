// The JSON report of `quant`.
#include "report/json.h"
#include "report/omissions.h"
#include "report/quant_report.h"

static void add_loss(cJSON *losses, const QuantReport *report, const Subject *subject,
                     const QuantFormat *format)
{
    const Loss *loss = loss_of(report, subject, format);
    cJSON *item = json_add_object(losses, NULL);
    json_add_string(item, "format", format->name);
    json_add_double(item, "cosine", loss->cosine);
    json_add_double(item, "max_abs", loss->max_abs);
    json_add_double(item, "mean_abs", loss->mean_abs);
    json_add_double(item, "snr", loss->snr);
    json_add_double(item, "clipped", share_of(subject, loss->tally.clipped));
    json_add_double(item, "flushed", share_of(subject, loss->tally.flushed));
}

static void add_subject(cJSON *tensors, const QuantReport *report, const Subject *subject)
{
    static const char *const KINDS[] = {"tensor", "weight", "activation"};
    cJSON *item = json_add_object(tensors, NULL);
    json_add_string(item, "name", subject->name);
    json_add_string(item, "label", subject->label);
    json_add_string(item, "kind", KINDS[subject->kind]);
    json_add_bool(item, "factor", subject->is_factor);
    json_add_string(item, "module", subject->module);
    add_view_type(item, &subject->data->view);
    cJSON *axes = json_add_array(item, "axes");
    for (int axis = subject->axes.from; axis < subject->axes.to; axis++)
        json_add_int(axes, NULL, axis);
    json_add_int(item, "non_finite",
                 loss_of(report, subject, report->formats.items)->tally.non_finite);
    cJSON *losses = json_add_array(item, "losses");
    EACH (format, report->formats)
        add_loss(losses, report, subject, format);
}

void json_of_quant(Document *document, const QuantReport *report)
{
    cJSON *root = document_json(document, "irlens.quant/1");
    cJSON *tensors = json_add_array(root, "tensors"), *skipped = json_add_array(root, "skipped");
    EACH (subject, report->subjects)
        add_subject(tensors, report, subject);
    EACH (subject, report->skipped)
        json_add_string(skipped, NULL, subject->name);
    add_omissions(json_add_array(root, "omissions"), &report->omissions, NULL, 0);
}
