// The script of an extracted ONNX case. It runs the case in ONNX Runtime, and prints the largest
// error of that run and of the captured result. It needs no irlens.
#include "judge/extract/folder.h"
#include "judge/extract/script.h"

void script_for_onnx_runtime(Text *out)
{
    text_add(
        out,
        "\"\"\"Runs the case in ONNX Runtime: python " CASE_SCRIPT " [PROVIDER]\"\"\"\n"
        "\n"
        "import sys\n"
        "from pathlib import Path\n"
        "\n"
        "import numpy as np\n"
        "import onnx\n"
        "import onnxruntime\n"
        "\n"
        "HERE = Path(__file__).parent\n"
        "DATA = HERE / \"" CASE_TEST_DATA "\"\n"
        "\n"
        "\n"
        "def load(path):\n"
        "    tensor = onnx.load_tensor(path)\n"
        "    return tensor.name, onnx.numpy_helper.to_array(tensor)\n"
        "\n"
        "\n"
        "providers = sys.argv[1:] or [\"CPUExecutionProvider\"]\n"
        "session = onnxruntime.InferenceSession(HERE / \"" CASE_ONNX "\", providers=providers)\n"
        "(result,) = session.run(None, dict(map(load, DATA.glob(\"input_*.pb\"))))\n"
        "expected = load(DATA / \"output_0.pb\")[1].astype(float)\n"
        "actual = load(HERE / \"" CASE_ACTUAL "\")[1]\n"
        "\n"
        "for title, got in [(\"actual, as captured\", actual), (\"this run\", result)]:\n"
        "    got = got.astype(float)\n"
        "    if got.shape != expected.shape or not got.size:\n"
        "        print(f\"{title}: shape {list(got.shape)}, expected {list(expected.shape)}\")\n"
        "        continue\n"
        "    same = (got == expected) | (np.isnan(got) & np.isnan(expected))\n"
        "    error = np.abs(np.where(same, 0, got) - np.where(same, 0, expected))\n"
        "    at = tuple(map(int, np.unravel_index(error.argmax(), error.shape)))\n"
        "    print(f\"{title}: largest error {error[at]:.3g} at {list(at)}: \", end=\"\")\n"
        "    print(f\"got {got[at]:.9g}, expected {expected[at]:.9g}\")\n");
}
