#include "report/report.h"

bool put_extract_command(Text *out, const Judgement *j, const ReportStyle *style)
{
    if (!style->extract_flags || !j->value->producer)
        return false;
    // Neither operand may look like a flag.
    const char *path = style->model->path, *name = j->value->name;
    text_add(out, path[0] == '-' ? "  next:  irlens extract ./" : "  next:  irlens extract ");
    text_add_shell_word(out, path);
    text_add(out, name[0] == '-' ? " %" : " ");
    text_add_shell_word(out, name[0] == '-' ? j->value->label : name);
    text_format(out, "%s\n", style->extract_flags);
    return true;
}
