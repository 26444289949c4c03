// Checks a capture, as `irlens check MODEL TENSORS` does. It is C++ as well as C.
#include <irlens.h>

#include <stdio.h>

int main(int count, char **arguments)
{
    if (count != 3) {
        fputs("usage: check MODEL TENSORS\n", stderr);
        return IRLENS_ERROR;
    }
    irlens_context *context = irlens_context_new();
    irlens_model *model = NULL;
    irlens_report *report = NULL;

    irlens_status status = irlens_model_load(context, arguments[1], &model);
    if (status == IRLENS_OK)
        status = irlens_check(context, model, arguments[2], &report);
    fputs(irlens_warnings(context), stderr);
    if (irlens_error(context)[0])
        fprintf(stderr, "%s\n", irlens_error(context));
    fputs(irlens_report_text(report), stdout);

    irlens_report_free(report);
    irlens_model_free(model);
    irlens_context_free(context);
    return (int)status;
}
