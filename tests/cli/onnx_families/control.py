"""Control flow and sequences."""

REFUSED = {"test_identity_sequence": "'x'", "test_identity_opt": "'opt_in'"}
