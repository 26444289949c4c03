"""Control flow and sequences. test_onnx_control.py has the graphs of several nodes."""

from onnx_cases import Op
from onnx_operands import normal, reseed

reseed()

CASES = [Op("Dropout", normal(3, 4), opset=opset) for opset in (7, 10, 12, 22)]

NOT_A_TENSOR = "which is not supported"
REFUSED = dict.fromkeys(
    [
        "test_identity_sequence",
        "test_identity_opt",
        "test_if_seq",
        "test_if_opt",
        "test_loop*_seq*",
        "test_optional_*_element_optional*",
        "test_optional_has_element_empty_optional_input",
        "test_optional_get_element_sequence",
        "test_optional_has_element_tensor_input",
        "test_sequence_*",
        "test_split_to_sequence_*",
    ],
    NOT_A_TENSOR,
) | dict.fromkeys(
    [
        "test_bernoulli*",
        "test_training_dropout",
        "test_training_dropout_default*",
        "test_training_dropout_mask",
    ],
    "is random",
)
