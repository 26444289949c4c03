// One decoder serves every block type, since each is a case of
//
//     element = (scale * group's scale) * level(code) + (offset * group's offset)
//
// The table says where those numbers lie in a block. The arithmetic is f32, in ggml's order, so
// the elements are the very ones that ggml gives.
#include "ir/tensorio/ggml_types.h"

#include "ir/base/mapping.h"

enum { LARGEST_BLOCK = 256, LEVELS = 16 };

// Numbers of a few bits, from byte `at` on. The first `run` of them are the lowest bits of as many
// bytes, and the next `run` are the bits above. Once those bytes are full, the next `run` follow.
typedef struct Field {
    int at, bits, run;
} Field;

// Integers whose low and high bits lie apart, less a bias. Those of 8 bits are signed.
typedef struct Integers {
    Field low, high;
    int bias;
} Integers;

typedef enum Scaling {
    SCALING_PLAIN,   // an f16
    SCALING_POWER,   // an E8M0
    SCALING_OFFSET,  // an f16, and then the offset as another
    SCALING_MINIMUM, // likewise, but that is subtracted, and the groups' offsets follow their
                     // scales
    SCALING_PACKED   // as the last, with the groups' scales and offsets in 12 bytes after them
} Scaling;

struct BlockLayout {
    Scaling scaling;
    int scale_at;
    Integers codes;
    int group; // its elements
    Integers group_scales;
    const int8_t *levels; // by the code, unless that is its own level
};

static const int8_t NON_LINEAR[LEVELS] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                          1,    13,   25,  38,  53,  69,  89,  113},
                    TWICE_E2M1[LEVELS] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// clang-format off
static const BlockLayout
    Q4_0   = {SCALING_PLAIN,     0, {{2, 4, 16}, {0}, 8},            32},
    Q4_1   = {SCALING_OFFSET,    0, {{4, 4, 16}},                    32},
    Q5_0   = {SCALING_PLAIN,     0, {{6, 4, 16}, {2, 1, 1}, 16},     32},
    Q5_1   = {SCALING_OFFSET,    0, {{8, 4, 16}, {4, 1, 1}},         32},
    Q8_0   = {SCALING_PLAIN,     0, {{2, 8, 1}},                     32},
    Q2_K   = {SCALING_MINIMUM,  80, {{16, 2, 32}},                   16, {{0, 4, 16}}},
    Q3_K   = {SCALING_PLAIN,   108, {{32, 2, 32}, {0, 1, 32}, 4},    16, {{96, 4, 8}, {104, 2, 4}, 32}},
    Q4_K   = {SCALING_PACKED,    0, {{16, 4, 32}},                   32},
    Q5_K   = {SCALING_PACKED,    0, {{48, 4, 32}, {16, 1, 32}},      32},
    Q6_K   = {SCALING_PLAIN,   208, {{0, 4, 64}, {128, 2, 32}, 32},  16, {{192, 8, 1}}},
    IQ4_NL = {SCALING_PLAIN,     0, {{2, 4, 16}},                    32, .levels = NON_LINEAR},
    IQ4_XS = {SCALING_PLAIN,     0, {{8, 4, 16}},                    32, {{4, 4, 1}, {2, 2, 1}, 32}, .levels = NON_LINEAR},
    MXFP4  = {SCALING_POWER,     0, {{1, 4, 16}},                    32, .levels = TWICE_E2M1};
// clang-format on

#define PLAIN(type, size)            \
    {                                \
#type, 1, size, DTYPE_##type \
    }
#define DECODED(type, count, size)            \
    {                                         \
#type, count, size, .layout = &(type) \
    }

static const GgmlType TYPES[] = {
    [0] = PLAIN(F32, 4),
    [1] = PLAIN(F16, 2),
    [2] = DECODED(Q4_0, 32, 18),
    [3] = DECODED(Q4_1, 32, 20),
    [6] = DECODED(Q5_0, 32, 22),
    [7] = DECODED(Q5_1, 32, 24),
    [8] = DECODED(Q8_0, 32, 34),
    [9] = {"Q8_1", 32, 36},
    [10] = DECODED(Q2_K, 256, 84),
    [11] = DECODED(Q3_K, 256, 110),
    [12] = DECODED(Q4_K, 256, 144),
    [13] = DECODED(Q5_K, 256, 176),
    [14] = DECODED(Q6_K, 256, 210),
    [15] = {"Q8_K", 256, 292},
    [16] = {"IQ2_XXS", 256, 66},
    [17] = {"IQ2_XS", 256, 74},
    [18] = {"IQ3_XXS", 256, 98},
    [19] = {"IQ1_S", 256, 50},
    [20] = DECODED(IQ4_NL, 32, 18),
    [21] = {"IQ3_S", 256, 110},
    [22] = {"IQ2_S", 256, 82},
    [23] = DECODED(IQ4_XS, 256, 136),
    [24] = PLAIN(I8, 1),
    [25] = PLAIN(I16, 2),
    [26] = PLAIN(I32, 4),
    [27] = PLAIN(I64, 8),
    [28] = PLAIN(F64, 8),
    [29] = {"IQ1_M", 256, 56},
    [30] = PLAIN(BF16, 2),
    [34] = {"TQ1_0", 256, 54},
    [35] = {"TQ2_0", 256, 66},
    [39] = DECODED(MXFP4, 32, 17),
    [40] = {"NVFP4", 64, 36},
    [41] = {"Q1_0", 128, 18},
};

const GgmlType *ggml_type_of(uint64_t code)
{
    return code < COUNT_OF(TYPES) && TYPES[code].name ? &TYPES[code] : NULL;
}

// Where one number of a field lies. With no mask, the field is not there and gives 0.
typedef struct BitPlace {
    uint8_t byte, shift, mask;
} BitPlace;

static BitPlace place_in(Field field, int index)
{
    if (!field.bits)
        return (BitPlace){0};
    int per_byte = 8 / field.bits, runs = index / field.run;
    return (BitPlace){(uint8_t)(field.at + runs / per_byte * field.run + index % field.run),
                      (uint8_t)(runs % per_byte * field.bits), (uint8_t)low_bits(field.bits)};
}

static int bits_at(const uint8_t *block, BitPlace place)
{
    return block[place.byte] >> place.shift & place.mask;
}

static int integer_at(const uint8_t *block, const Integers *integers, BitPlace low, BitPlace high)
{
    int bits = bits_at(block, low) | bits_at(block, high) << integers->low.bits;
    return integers->low.bits == 8 ? (bits ^ 128) - 128 : bits - integers->bias;
}

// Eight numbers of 6 bits. The first four are the low bits of `own`. The others have their high
// bits above those, and their low bits in one half of `shared`.
static int packed_at(const uint8_t *own, const uint8_t *shared, int shift, int group)
{
    return group < 4 ? own[group] & 63
                     : (shared[group - 4] >> shift & 15) | own[group - 4] >> 6 << 4;
}

static float half_at(const uint8_t *bytes)
{
    return (float)decode_f16((uint16_t)(bytes[0] | bytes[1] << 8));
}

typedef struct GroupScale {
    float scale, offset;
    float unit; // of the scale, which may have been rounded to 0
} GroupScale;

static GroupScale scale_of_group(const BlockLayout *layout, const uint8_t *block, int group)
{
    const uint8_t *head = block + layout->scale_at;
    const Integers *scales = &layout->group_scales;
    float unit = layout->scaling == SCALING_POWER ? ldexpf(1, *head - 128) : half_at(head);
    if (layout->scaling == SCALING_PACKED)
        return (GroupScale){unit * (float)packed_at(head + 4, head + 12, 0, group),
                            -half_at(head + 2) * (float)packed_at(head + 8, head + 12, 4, group),
                            unit};
    GroupScale own = {unit, -0.0F, unit}; // adding -0 changes no number
    if (scales->low.bits)
        own.scale *= (float)integer_at(block, scales, place_in(scales->low, group),
                                       place_in(scales->high, group));
    if (layout->scaling == SCALING_OFFSET)
        own.offset = half_at(head + 2);
    if (layout->scaling == SCALING_MINIMUM)
        own.offset = -half_at(head + 2) *
                     (float)bits_at(block, place_in(scales->low, scales->low.run + group));
    return own;
}

// The wider of the gaps on the two sides of a level.
static int gap_at(const int8_t *levels, int code)
{
    int above = 0, below = 0;
    for (int other = 0; other < LEVELS; other++) {
        int gap = levels[other] - levels[code];
        above = gap > 0 && (!above || gap < above) ? gap : above;
        below = gap < 0 && (!below || -gap < below) ? -gap : below;
    }
    return MAX(above, below);
}

static void decode(StoredBlocks *stored, float *out)
{
    const GgmlType *type = stored->type;
    const BlockLayout *layout = type->layout;
    BitPlace lows[LARGEST_BLOCK] = {0}, highs[LARGEST_BLOCK] = {0};
    int gaps[LEVELS] = {0};
    double squares = 0;
    for (int i = 0; i < type->count; i++) {
        lows[i] = place_in(layout->codes.low, i);
        highs[i] = place_in(layout->codes.high, i);
    }
    for (int code = 0; layout->levels && code < LEVELS; code++)
        gaps[code] = gap_at(layout->levels, code);
    for (size_t at = 0; at < stored->blocks.size; at += (size_t)type->size) {
        const uint8_t *block = stored->blocks.start + at;
        for (int first = 0; first < type->count; first += layout->group) {
            GroupScale own = scale_of_group(layout, block, first / layout->group);
            int widest = 0, squared_gaps = 0;
            for (int i = first; i < first + layout->group; i++) {
                int code = integer_at(block, &layout->codes, lows[i], highs[i]),
                    gap = layout->levels ? gaps[code % LEVELS] : 1;
                *out++ =
                    own.scale * (float)(layout->levels ? layout->levels[code] : code) + own.offset;
                widest = MAX(widest, gap);
                squared_gaps += gap * gap;
            }
            double step = fmaxf(fabsf(own.scale), fabsf(own.unit));
            if (isfinite(step)) {
                stored->widest_step = fmax(stored->widest_step, step * widest);
                squares += step * step * squared_gaps;
            }
        }
    }
    stored->norm_of_steps = sqrt(squares);
}

Data *data_dequantised(Arena *arena, Data *data)
{
    if (data->view.base || !data->quantised || !data->quantised->type->layout)
        return data;
    void *elements = NULL;
    StoredBlocks *stored = arena_copy(arena, data->quantised, sizeof *stored);
    Data *decoded = data_new(arena, DTYPE_F32, &data->view.shape, &elements);
    decode(stored, elements);
    mapping_release(stored->blocks);
    decoded->quantised = stored;
    decoded->file = data->file;
    decoded->key = data->key;
    return decoded;
}
