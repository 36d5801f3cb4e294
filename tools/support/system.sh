# shellcheck shell=bash
# Installs the Debian packages that are missing: with apt as root or through sudo, and otherwise by
# unpacking them in the cache folder. Sourced by workspace.sh.

unpacked=${cache:?}/system

# Puts the unpacked packages where the shell, the compilers and the loader look.
use_unpacked() {
    [[ -d $unpacked/usr && :$PATH: != *:$unpacked/usr/bin:* ]] || return 0
    local triplet
    triplet=$(uname -m)-linux-gnu
    local libraries=$unpacked/usr/lib/$triplet
    libraries+=:$libraries/openblas-pthread:$unpacked/lib/$triplet
    export PATH=$PATH:$unpacked/usr/bin
    [[ ! -x $unpacked/usr/bin/groff ]] ||
        export GROFF_FONT_PATH=$unpacked/usr/share/groff/current/font \
            GROFF_TMAC_PATH=$unpacked/usr/share/groff/current/tmac
    [[ ! -x $unpacked/usr/bin/dot ]] || export GVBINDIR=$unpacked/usr/lib/$triplet/graphviz
    export C_INCLUDE_PATH=${C_INCLUDE_PATH:+$C_INCLUDE_PATH:}$unpacked/usr/include
    C_INCLUDE_PATH+=:$unpacked/usr/include/$triplet
    local folder
    for folder in "$unpacked"/usr/include/python3* "$unpacked/usr/include/$triplet"/openblas-*; do
        [[ ! -d $folder ]] || C_INCLUDE_PATH+=:$folder
    done
    export LIBRARY_PATH=${LIBRARY_PATH:+$LIBRARY_PATH:}$libraries
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$libraries
    export PKG_CONFIG_PATH=${PKG_CONFIG_PATH:+$PKG_CONFIG_PATH:}${libraries//:/\/pkgconfig:}/pkgconfig
}

has_header() {
    gcc -E -include "$1" -x c /dev/null &>/dev/null
}

pip_wheel() {
    compgen -G "/usr/share/python-wheels/pip-*.whl" ||
        compgen -G "$unpacked/usr/share/python-wheels/pip-*.whl"
}

# Whether the machine has what a package would bring, wherever it came from.
has() {
    case $1 in
    libc6-dev) has_header stdio.h ;;
    libjansson-dev) pkg-config --exists jansson ;;
    libxxhash-dev) pkg-config --exists libxxhash ;;
    zlib1g-dev) pkg-config --exists zlib ;;
    libcmocka-dev) pkg-config --exists cmocka ;;
    libopenblas-dev) pkg-config --exists openblas ;;
    libsimde-dev) has_header simde/simde-common.h ;;
    gcc-aarch64-linux-gnu) command -v aarch64-linux-gnu-gcc ;;
    libc6-dev-arm64-cross) [[ -f $(aarch64-linux-gnu-gcc -print-file-name=crt1.o) ]] ;;
    libclang-rt-dev) [[ -f $(clang -print-runtime-dir)/libclang_rt.fuzzer-$(uname -m).a ]] ;;
    llvm) command -v llvm-symbolizer ;;
    graphviz) command -v dot ;;
    groff-base) command -v groff ;;
    qemu-user) command -v qemu-aarch64 ;;
    python3) python3 -c 'import venv' ;;
    python3-pip-whl) python3 -c 'import ensurepip' || pip_wheel ;;
    libpython3-dev)
        has_header Python.h ||
            has_header "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h"
        ;;
    *) command -v "$1" ;;
    esac &>/dev/null
}

# Packages point at each other by absolute paths, and at files that the machine already had.
relocate_unpacked() {
    local link target script
    while IFS= read -r -d '' link; do
        target=$(realpath --canonicalize-missing "$link")
        for target in "$unpacked$target" "${target#"$unpacked"}"; do
            [[ -e $link || ! -e $target ]] || ln -sfn "$target" "$link"
        done
    done < <(find "$unpacked" -xtype l -print0)
    # These are linker scripts. With bare names, the linker searches for the files that they list.
    for script in "$unpacked"/usr/{lib/*,*/lib}/lib[cm].so; do
        [[ ! -f $script || -L $script ]] || sed -i -E 's| /usr/[^ ]*/| |g' "$script"
    done
}

unpack_packages() {
    local state=$cache/apt archive
    mkdir -p "$state/lists/partial" "$state/archives/partial" "$unpacked"
    local apt=(apt-get -qq -o Debug::NoLocking=1 -o "Dir::State::Lists=$state/lists"
        -o "Dir::Cache=$state" -o "Dir::Cache::Archives=$state/archives")
    "${apt[@]}" update 2>"$state/update.log" || cat "$state/update.log" >&2
    "${apt[@]}" install --yes --download-only --no-install-recommends "$@" >/dev/null || return
    for archive in "$state"/archives/*.deb; do
        dpkg --extract "$archive" "$unpacked" && rm "$archive" || return
    done
    relocate_unpacked
    PATH=${PATH%":$unpacked/usr/bin"}
    use_unpacked
    [[ ! -x $unpacked/usr/bin/dot ]] || dot -c # lists its plug-ins, as installing it would
}

# unpack_foreign_packages ARCHITECTURE FOLDER PACKAGE...: unpacks another architecture's builds,
# without their dependencies. apt keeps its lists apart, so the machine's own set-up is left alone.
unpack_foreign_packages() (
    local architecture=$1 folder=$2 state=$2.apt archive
    shift 2
    [[ $(cat "$folder/packages" 2>&1) != "$*" ]] || return 0
    say "unpacking the $architecture packages $* in $folder"
    rm -rf "$folder" "$state"
    mkdir -p "$state/lists/partial" "$state/archives/partial" "$folder"
    cd "$state"
    local apt=(apt-get -qq -o Debug::NoLocking=1 -o "Dir::State::Lists=$state/lists"
        -o "Dir::Cache=$state" -o Dir::State::status=/dev/null -o "APT::Architecture=$architecture"
        -o "APT::Architectures=$architecture")
    "${apt[@]}" update 2>log || true # one broken source need not stop us
    if ! "${apt[@]}" download "$@" 2>>log; then
        cat log >&2
        die "apt's sources must offer $architecture packages"
    fi
    for archive in *.deb; do
        dpkg --extract "$archive" "$folder"
    done
    echo "$*" >"$folder/packages"
    rm -rf "$state"
)

# unpack_source_packages FOLDER PACKAGE...: unpacks the upstream sources that Debian builds from.
unpack_source_packages() (
    local folder=$1 state=$1.apt file release
    shift
    command -v apt-get >/dev/null || return
    say "unpacking the sources of $* in $folder"
    rm -rf "$state"
    mkdir -p "$state"/{lists/partial,archives/partial,sources,unpacked} && cd "$state" || return
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/*; do
        [[ ! -f $file ]] || sed -E 's/^(Types: *)?deb( |$)/\1deb-src\2/' "$file" >"sources/${file##*/}"
    done
    local apt=(apt-get -qq -o Debug::NoLocking=1 -o "Dir::State::Lists=$state/lists"
        -o "Dir::Cache=$state" -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$state/sources")
    "${apt[@]}" update 2>log || true # one broken source need not stop us
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    "${apt[@]}" source --download-only "${@/%//$release}" 2>>log || { cat log >&2 && return 1; }
    for file in *.orig.tar.*; do
        [[ $file == *.asc ]] || tar --extract --file "$file" --directory unpacked \
            --no-same-owner --transform 's/\.dfsg//' || return
    done
    rm -rf "$folder" && mv unpacked "$folder" && rm -rf "$state"
)

# The first argument is what runs a command as root.
apt_install() {
    local apt=("$1" DEBIAN_FRONTEND=noninteractive apt-get -qq)
    shift
    "${apt[@]}" update || true # one broken source need not stop us
    "${apt[@]}" install --yes --no-install-recommends "$@" >/dev/null
}

can_sudo() {
    command -v sudo >/dev/null && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }
}

missing_packages() {
    local package
    for package; do
        has "$package" || echo "$package"
    done
}

require_packages() {
    use_unpacked
    local missing
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    command -v apt-get >/dev/null ||
        die "there is no apt here; install your system's equivalents of: ${missing[*]}"

    say "installing the Debian packages ${missing[*]}"
    if ((EUID == 0)); then
        apt_install env "${missing[@]}" || true
    elif can_sudo; then
        apt_install sudo "${missing[@]}" || true
    else
        say "without root or sudo, they are unpacked in $unpacked"
        unpack_packages "${missing[@]}" || true
    fi
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]} == 0)) || die "could not install these; as root, run: apt-get install ${missing[*]}"
}
