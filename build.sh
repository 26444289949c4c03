#!/usr/bin/env bash
# ./build.sh          install what is missing, and build build/irlens
# ./build.sh demo     the same, then find the faulty node in the example
# ./build.sh test     the same, then run the tests; more arguments go to pytest
# ./build.sh wheel    build a wheel that carries its libraries, in dist; more arguments go to pip
# ./build.sh gpu-kit  the same, then fill build/gpu-kit, to test on a machine that has a GPU
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

say() { printf '==> %s\n' "$*"; }

has() {
    case $1 in
        program) command -v "$2" >/dev/null ;;
        library) command -v pkg-config >/dev/null && pkg-config --exists "$2" ;;
        header) echo "#include <$2>" | cc -E - >/dev/null 2>&1 ;;
        package) dpkg -s "$2" >/dev/null 2>&1 ;;
        python) python3 -c "import $2" 2>/dev/null ;;
    esac
}

# Each argument is KIND:NAME:DEBIAN_PACKAGE.
require() {
    local need kind name package names=() packages=()
    for need in "$@"; do
        IFS=: read -r kind name package <<<"$need"
        has "$kind" "$name" || { names+=("$name") && packages+=("$package"); }
    done
    [ ${#packages[@]} -gt 0 ] || return 0

    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    if ! has program apt-get || ! has program "${as_root[0]:-apt-get}"; then
        echo "irlens needs these, which are missing: ${names[*]}" >&2
        echo "Install them and run this again. Debian calls them: ${packages[*]}" >&2
        exit 2
    fi
    say "installing ${packages[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
}

require_to_build() {
    local packages
    mapfile -t packages <third_party/packages.txt
    require program:cc:gcc header:stdio.h:libc6-dev program:make:make program:cmake:cmake \
        "${packages[@]}"
}

# build FOLDER [CMAKE_OPTION...]
build() {
    require_to_build
    say "building $1/irlens"
    cmake -S . -B "$1" "${@:2}" >/dev/null
    cmake --build "$1" --parallel "$(getconf _NPROCESSORS_ONLN)" >"$1/build.log" 2>&1 ||
        { cat "$1/build.log" >&2 && exit 2; }
}

# build_wheel OUTPUT_FOLDER [PIP_OPTION...]
build_wheel() {
    local work=build/wheel
    require_to_build
    require program:python3:python3 python:ensurepip:python3-venv
    say "building a wheel"
    rm -rf $work && python3 -m venv $work
    $work/bin/pip install --quiet --requirement packaging/requirements.txt
    CMAKE_BUILD_PARALLEL_LEVEL=$(getconf _NPROCESSORS_ONLN) \
        $work/bin/pip wheel --quiet --no-deps --wheel-dir $work "${@:2}" .
    mkdir -p "$1"
    PATH=$PWD/$work/bin:$PATH $work/bin/python packaging/bundle.py $work/*.whl "$1"
}

# Makes .env, with the versions in tests/requirements*.txt, unless it has them already.
prepare_python() {
    local wanted=tests/requirements.txt packages
    ! cat tests/requirements*.txt | cmp -s - .env/irlens-requirements.txt || return 0
    if has program micromamba; then
        say "installing the tests' Python packages into .env with micromamba"
        mapfile -t packages < <(sed 's/^torch==/pytorch-cpu==/' $wanted)
        micromamba create --yes --quiet --prefix "$PWD/.env" --override-channels \
            --channel conda-forge python=3.12 pip "${packages[@]}"
    else
        require program:python3:python3 python:ensurepip:python3-venv
        say "installing the tests' Python packages into .env with pip (PyTorch is several GB)"
        python3 -m venv .env
        .env/bin/python -m pip install --quiet --requirement $wanted
    fi
    .env/bin/python -m pip install --quiet --no-deps --root-user-action ignore \
        --requirement tests/requirements-pip.txt
    cat tests/requirements*.txt >.env/irlens-requirements.txt
}

# Without micromamba, the tests of llama.cpp are skipped unless it is installed.
prepare_llama_cpp() {
    [ ! -e .env/llama.cpp/include/llama.h ] && has program micromamba || return 0
    say "installing llama.cpp into .env/llama.cpp"
    micromamba create --yes --quiet --prefix "$PWD/.env/llama.cpp" --override-channels \
        --channel conda-forge "llama.cpp=9222=cpu*"
}

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

demo() {
    local example=examples/tanh-overflow status=0
    build build
    show build/irlens opt $example/model.pt2 --dump-dir build/demo-dumps
    show grep -m 1 -B 3 aten.tanh build/demo-dumps/006_dce.irl
    show build/irlens check $example/model.pt2 $example/capture.safetensors || status=$?
    [ $status = 1 ] # the example has a fault, so a finding is success
}

OPERATOR_TESTS=(tests/cli/test_onnx_ops.py tests/cli/test_aten_ops.py)

# Two at a time, so a thread that is idle must not spin.
run_pytest() {
    OMP_WAIT_POLICY=passive .env/bin/python -m pytest -q --numprocesses 2 --dist loadfile "$@"
}

prepare_tests() {
    require program:pkg-config:pkg-config library:check:check program:xz:xz-utils program:git:git \
        program:dot:graphviz program:chromium:chromium program:groff:groff-base program:zsh:zsh \
        program:fish:fish program:c++:g++ library:openblas:libopenblas-openmp-dev
    build build -DIRLENS_TESTS=ON
    prepare_python
    prepare_llama_cpp
}

run_tests() {
    prepare_tests
    build/tests/unit/unit_tests
    run_pytest "$@"
}

# The operator tests need packages that a GPU machine lacks, so their files go in their place.
record_operator_tests() {
    rm -rf build/cases
    IRLENS_TEST_RECORD=build/cases run_pytest "${OPERATOR_TESTS[@]}"
}

pack_gpu_kit() {
    local kit=build/gpu-kit
    [ -x build/tests/gpu/compare_devices ] || { echo "The GPU kit needs nvcc." >&2 && exit 2; }
    rm -rf $kit && mkdir -p $kit/bin $kit/lib
    cp build/irlens build/tests/unit/unit_tests build/tests/gpu/compare_devices $kit/bin
    strip $kit/bin/*
    cp -r tests/gpu/*.py tests/gpu/kernel_cases python/irlens $kit
    ldd $kit/bin/* | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread)\.so/ { print $3 }' |
        sort -u | xargs cp --dereference --target-directory $kit/lib
    XZ_OPT=--lzma2=preset=3,dict=32M tar -C build --sort=name -cJf $kit/cases.tar.xz cases
    say "$kit is $(du -sm $kit | cut -f 1) MB. Copy it to a GPU machine, and run gpu_tests.py there"
}

main() {
    case ${1:-} in
        "") build build ;;
        demo) demo ;;
        test) run_tests "${@:2}" ;;
        wheel) build_wheel dist "${@:2}" ;;
        gpu-kit)
            prepare_tests
            record_operator_tests
            pack_gpu_kit
            ;;
        *) sed -n '2,6s/^# //p' build.sh >&2 && exit 2 ;;
    esac
}

# .ci/run sources this file for its functions.
[ "${BASH_SOURCE[0]}" != "$0" ] || main "$@"
