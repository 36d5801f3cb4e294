# shellcheck shell=bash
# What the scripts in tools share: a folder in the user's cache that holds a Python
# environment, a copy of the sources and builds of it. Nothing is written in the checkout.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tvmb
# shellcheck disable=SC2034 # for the scripts that source this
build_packages=(gcc libc6-dev pkg-config libjansson-dev libxxhash-dev libopenblas-dev zlib1g-dev
    python3 python3-pip-whl)

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

# shellcheck source=tools/support/system.sh
source "$root/tools/support/system.sh"

# Sets `workspace`, and holds it until the script ends.
enter_workspace() {
    workspace=$cache/$1
    mkdir -p "$workspace" || die "cannot make $workspace; set XDG_CACHE_HOME to a folder of yours"
    exec 9>"$workspace/lock"
    flock --nonblock 9 || { say "waiting for another run that uses $workspace" && flock 9; }
}

# Debian's Python comes without ensurepip, but pip can install itself from its wheel.
make_environment() {
    if python3 -c 'import ensurepip' &>/dev/null; then
        python3 -m venv --clear "$1"
        return
    fi
    local wheel
    wheel=$(pip_wheel | tail -n 1)
    python3 -m venv --clear --without-pip "$1"
    "$1/bin/python" "$wheel/pip" install --quiet --no-index "$wheel"
}

# Puts first on PATH an environment with the packages of a file in tools/support.
require_python_packages() {
    local environment=$workspace/python wanted
    wanted=$(python3 --version && cd "$root/tools/support" &&
        printf '%s\n' *requirements.txt "$1" | sort -u | xargs cat)
    if [[ ! -x $environment/bin/python || $(cat "$environment/installed" 2>&1) != "$wanted" ]]; then
        say "installing $(grep -v '^-' "$root/tools/support/$1" | xargs) in $environment"
        make_environment "$environment"
        "$environment/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
            --requirement "$root/tools/support/$1" || die "pip could not install them"
        rm -rf "$workspace"/build-*
        echo "$wanted" >"$environment/installed"
    fi
    export PATH=$environment/bin:$PATH
}

# Puts nvcc on PATH: the machine's, or else that of NVIDIA's Python packages. Fails if there is none.
find_cuda_toolkit() {
    local folder=$workspace/cuda list=$root/tools/support/cuda-toolkit.txt
    if command -v nvcc >/dev/null || [[ -x /usr/local/cuda/bin/nvcc ]]; then
        return 0
    fi
    if ! cmp --silent "$list" "$folder/installed"; then
        say "installing $(xargs <"$list") in $folder"
        rm -rf "$folder"
        python -m pip install --quiet --disable-pip-version-check --no-deps --only-binary :all: \
            --target "$folder" --requirement "$list" || return
        cp "$list" "$folder/installed"
    fi
    export PATH=$PATH:$folder/nvidia/cu13/bin
}

# Only the project's own files: a checkout may also hold models and environments.
list_sources() (
    cd "$1" || exit
    local entry
    for entry in meson* pyproject.toml README.md .clang-* include kernels loader vm compiler tools \
        tests docs subprojects/*.wrap subprojects/packagefiles; do
        [[ ! -e $entry ]] || find "$entry" -name __pycache__ -prune -o -type f -print
    done | sort
)

# Builds read a copy in which only changed files are touched, so they stay incremental whichever
# clone they are made from.
copy_sources() {
    local copy=$workspace/source file
    mkdir -p "$copy"
    comm -13 <(list_sources "$root") <(list_sources "$copy") | while IFS= read -r file; do
        rm "$copy/$file"
    done
    list_sources "$root" | while IFS= read -r file; do
        cmp --silent "$root/$file" "$copy/$file" && continue
        mkdir -p "$(dirname "$copy/$file")"
        cp --remove-destination "$root/$file" "$copy/$file"
    done
}

# Has Meson take the wraps' sources from Debian, where apt offers those versions. It downloads the
# rest. What it has unpacked before is removed, since it would keep an outdated overlay.
cache_wrap_sources() {
    export MESON_PACKAGE_CACHE_DIR=$cache/wraps
    find "$workspace/source/subprojects" -mindepth 1 -maxdepth 1 -type d ! -name packagefiles \
        -exec rm -rf {} +
    compgen -G "$MESON_PACKAGE_CACHE_DIR/jansson-*" >/dev/null ||
        unpack_source_packages "$MESON_PACKAGE_CACHE_DIR" cmocka jansson xxhash zlib || true
}

# configure NAME COMPILER MESON_OPTIONS...: makes $workspace/build-NAME, anew if anything changed.
configure() {
    local build=$workspace/build-$1 compiler=$2 settings
    shift 2
    settings="$* $("$compiler" --version) $(cat "$root/meson_options.txt")"
    [[ $(cat "$build/settings" 2>&1) != "$settings" ]] || return 0
    rm -rf "$build"
    if ! CC=$compiler meson setup "$build" "$workspace/source" "$@" >"$build.log" 2>&1; then
        cat "$build.log" >&2
        return 1
    fi
    echo "$settings" >"$build/settings"
}
