// ONNX: pooling over regions of interest.
#include "runtime/ops/math/regions.h"

#include "runtime/ops/call.h"

static Tensor *roi_align(Eval *e, Call *c)
{
    Regions regions = {call_tensor(c, "rois"),
                       call_tensor(c, "batch_indices"),
                       call_float(c, "spatial_scale"),
                       {call_int(c, "output_height"), call_int(c, "output_width")}};
    bool is_shifted =
        call_choice(c, "coordinate_transformation_mode", "half_pixel output_half_pixel") == 0;
    Alignment spec = {.samples = call_int(c, "sampling_ratio"),
                      .half_pixel = c->opset >= 16 && is_shifted,
                      .takes_largest = call_choice(c, "mode", "avg max")};
    return math_region_align(e, call_tensor(c, "X"), regions, spec);
}

static Tensor *max_roi_pool(Eval *e, Call *c)
{
    Tensor *rois = call_tensor(c, "rois");
    Ints bins = call_ints(c, "pooled_shape");
    if (bins.count != 2 || t_rank(rois) != 2 || dims_conflict(t_dim(e, rois, 1), 5))
        return eval_fail(e,
                         "it needs two sizes in its pooled_shape, and five numbers for a region");
    Regions regions = {t_slice(e, rois, 1, 1, 4, 1),
                       t_squeeze(e, t_slice(e, rois, 1, 0, 1, 1), 1U << 1),
                       call_float(c, "spatial_scale"),
                       {bins.items[0], bins.items[1]}};
    return math_region_max_pool(e, call_tensor(c, "X"), regions);
}

const Operator ONNX_REGIONS[] = {
    {"RoiAlign", roi_align},
    {"MaxRoiPool", max_roi_pool},
    {0},
};
