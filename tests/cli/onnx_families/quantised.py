"""Casts and quantisation."""

REFUSED = {"test_cast_e8m0_*_to_FLOAT8E8M0": "casting to f8e8m0 is not supported"}
UNCHECKED = {
    "test_cast*_to_*INT[24]*": "a float outside an integer's range converts as the machine likes",
    "test_cast*_to_FLOAT4E2M1*": "so does NaN, to a dtype that has none",
    "test_cast*_to_FLOAT8E5M2*": "one rounding to three bits is too loose a budget",
}
