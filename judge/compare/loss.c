// The loss of a format is measured by quantising a tensor, and comparing the result with it as
// `compare` would.
#include "judge/compare/loss.h"

#include "judge/compare/metrics.h"

Loss loss_measure(const View *source, const QuantFormat *format, BlockAxes axes, int threads,
                  void *target)
{
    QuantTally tally = quantise(source, format, axes, threads, target);
    View result = view_packed(target, source->dtype, &source->shape);
    Metrics metrics = metrics_measure(&result, source, threads);
    view_note_read(source);
    return (Loss){metrics.cosine, metrics.max_abs.value, metrics.mean_abs, metrics.snr, tally};
}
