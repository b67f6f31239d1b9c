# Shared by the scripts that build for another system, from x86-64 Debian. Zig's clang is the compiler.
# shellcheck shell=bash
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
tools=$PWD/build/cross-tools
export PATH=$tools/bin:$PATH
OPENBLAS=$(grep -o -m1 'scipy-openblas32==[0-9.]*' pyproject.toml)

# need COMMAND PACKAGE...
need() {
    command -v "$1" > /dev/null && return
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo -n)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qq -y --no-install-recommends "${@:2}"
}

# conda_python FOLDER PLATFORM [OPTION...]
conda_python() {
    [ -d "$1/conda-meta" ] && return
    command -v micromamba > /dev/null || { echo "Install micromamba, which fetches a Python for $2." >&2; exit 1; }
    micromamba create -q -y -p "$1" --platform "$2" -c conda-forge "${@:3}" python=3.11
}

# install_for PLATFORM FOLDER REQUIREMENT...
install_for() {
    uv pip install -q --python "$tools" --python-version 3.11 --python-platform "$1" --only-binary :all: \
        --target "$2" "${@:3}"
}

# cross_file FOLDER SYSTEM FAMILY ZIG_TARGET PYTHON_HEADERS... writes FOLDER/cross.ini.
cross_file() {
    local zig="'$tools/bin/python', '-m', 'ziglang'"
    cat > "$1/cross.ini" << END
[binaries]
c = [$zig, 'cc', '-target', '$4', $(printf "'-I%s', " "${@:5}")]
ar = [$zig, 'ar']
llvm-dlltool = [$zig, 'dlltool']
install_name_tool = 'llvm-install-name-tool'
python = '$tools/bin/python'

[host_machine]
system = '$2'
cpu_family = '$3'
cpu = '$3'
endian = 'little'
END
}

# cross_wheel FOLDER TAG [OPTION...] leaves a wheel in FOLDER/dist. It links FOLDER/openblas.
cross_wheel() {
    rm -rf "$1/dist"
    PYTHONPATH=$1/openblas _PYTHON_HOST_PLATFORM=$2 python -m build --wheel --no-isolation --skip-dependency-check \
        --outdir "$1/dist" -Cbuild-dir="$1/meson" -Csetup-args=--cross-file="$1/cross.ini" "${@:3}" . \
        > "$1/build.log" 2>&1 || { cat "$1/build.log"; exit 1; }
}

if [ ! -x "$tools/bin/auditwheel" ]; then
    "${PYTHON:-python3}" -m venv "$tools"
    pip install -q uv
    uv pip install -q --python "$tools" --group build "meson>=1.10" "ziglang==0.17.1" auditwheel delvewheel
fi
