// The lowerings that ONNX and ATen share. An adapter only reads attributes and calls these.
// This gathers the headers of the commonest.
//
// A lowering's parameters are one struct, which it shows to a hook (see eval_invoke).
#pragma once

#include "runtime/ops/math/activations.h"
#include "runtime/ops/math/attention.h"
#include "runtime/ops/math/indexing.h"
#include "runtime/ops/math/linear.h"
#include "runtime/ops/math/norms.h"
#include "runtime/ops/math/pools.h"
#include "runtime/ops/math/rearranging.h"
#include "runtime/ops/math/resize.h"
#include "runtime/ops/math/scattering.h"
#include "runtime/ops/math/totals.h"
#include "runtime/ops/math/windows.h"
